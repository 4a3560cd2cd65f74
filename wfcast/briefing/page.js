// The page's controls, wired to the Bokeh map. Coordinates are metres.
const frame = document.getElementById("map");
const CLOSE_UP_METRES = 70000;

function connect(figures) {
  const { x_range: across, y_range: up } = figures.get_model_by_name("map");
  const [left, bottom, right, top] = JSON.parse(frame.dataset.bounds);
  const perPixel = () => (up.end - up.start) / frame.clientHeight;

  function show(x, y, metresPerPixel) {
    const width = metresPerPixel * frame.clientWidth, height = metresPerPixel * frame.clientHeight;
    across.setv({ start: x - width / 2, end: x + width / 2 });
    up.setv({ start: y - height / 2, end: y + height / 2 });
  }
  const zoom = (factor) => show((across.start + across.end) / 2, (up.start + up.end) / 2, perPixel() * factor);
  const showAll = () => show((left + right) / 2, (bottom + top) / 2,
    1.05 * Math.max((right - left) / frame.clientWidth, (top - bottom) / frame.clientHeight));

  function drawScale() {
    const most = 120 * perPixel();
    const metres = Math.max(...[1, 2, 5].map((step) => step * 10 ** Math.floor(Math.log10(most / step))));
    const bar = document.getElementById("scale");
    bar.style.width = `${metres / perPixel()}px`;
    bar.textContent = `${metres / 1000} km`;
  }

  function applyControls() {
    const chosen = document.getElementById("controls").elements;
    document.querySelectorAll(".legend").forEach((legend, number) => {
      legend.hidden = number !== Number(chosen.layer.value);
      figures.get_model_by_name(`layer-${number}`).visible = !legend.hidden;
    });
    figures.get_model_by_name("detections").visible = chosen.detections.checked;
  }

  up.change.connect(drawScale);
  document.getElementById("controls").onchange = applyControls;
  document.getElementById("whole").onclick = showAll;
  for (const button of document.querySelectorAll("[data-zoom]")) button.onclick = () => zoom(button.dataset.zoom);
  for (const button of document.querySelectorAll("[data-x]")) {
    button.onclick = () => {
      show(Number(button.dataset.x), Number(button.dataset.y), CLOSE_UP_METRES / Math.min(frame.clientWidth, frame.clientHeight));
      frame.scrollIntoView({ block: "nearest" });
    };
  }
  applyControls();
  showAll();
  new ResizeObserver(() => zoom(1)).observe(frame);  // which keeps cells square
  frame.dataset.ready = "true";
}

const waiting = setInterval(() => {
  if (!Bokeh.documents[0]?.is_idle) return;
  clearInterval(waiting);
  connect(Bokeh.documents[0]);
}, 20);
