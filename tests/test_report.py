import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
from playwright.sync_api import expect, sync_playwright

import wfcast
from tests.builders import band, day, detections, ingested
from wfcast.briefing.fires import active_fires
from wfcast.cube.workspace import Workspace
from wfcast.forecast.inference import Model
from wfcast.forecast.planning import make_plan
from wfcast.models.bundle import Bundle

HOSTILE = "<img src=x onerror=alert(1)>&.csv"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-gpu"]


def a_large_and_a_small_fire():
    large = detections(centres=[(-120.9, 39.6)])
    return pd.concat([large, large.iloc[::12].assign(longitude=-120.0, latitude=38.9)])


@pytest.fixture
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("no Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=[*QUIET, "--host-resolver-rules=MAP * ~NOTFOUND"]
        )


@pytest.mark.parametrize("width", [1280, 375])
def test_the_page_works_offline_in_a_browser(browser, width):
    ingested(a_large_and_a_small_fire(), name=HOSTILE)
    wfcast.hotspots(grid="2km", count="records")
    briefing = wfcast.report()
    page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
    problems, requests = [], []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(briefing.path.resolve().as_uri())
    page.wait_for_selector("#map[data-ready]", timeout=120_000)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    expect(page.locator("#meaning")).to_contain_text(HOSTILE)
    assert page.locator("img").count() == 0

    # A click on a fire brings its cell to the middle, where hovering must give the COG's value.
    fire = page.locator("#fires button").first
    x, y = (float(fire.get_attribute(f"data-{axis}")) for axis in "xy")
    fire.click()
    page.get_by_text("Detections", exact=True).click()
    for choice, forecast in zip(page.locator("#controls span").all(), briefing.forecasts, strict=False):
        choice.click()
        page.locator("#map").hover()
        with rasterio.open(forecast.path) as raster:
            value = np.floor(next(raster.sample([(x, y)]))[0] * 1e4) / 100
        tip = page.locator(".bk-tooltip-content")
        expect(tip).to_have_text(
            page.evaluate("v => v.toFixed(v < 1 ? 2 : 1) + '%'", float(value)), timeout=30_000
        )
    page.get_by_text("Hotspots", exact=True).click()
    page.locator("#map").hover()
    expect(page.locator(".bk-tooltip-content")).to_have_text("hotspot, 99%", timeout=30_000)
    expect(page.locator(".legend:visible")).to_contain_text("not significant")
    assert not problems
    assert requests == [page.url]


def test_fires_are_ranked_by_growth_and_share_out_the_forecast():
    ingested(a_large_and_a_small_fire())
    (made,) = wfcast.predict()
    plan = make_plan(Workspace.open(), [Model(Bundle.open())], None, 1, None, True)
    fires, count = active_fires(plan, plan.dates[0], made.path)
    assert count == len(fires) == 2
    assert fires[0].lat == pytest.approx(39.6, abs=0.05)
    assert [fire.growth for fire in fires] == sorted((fire.growth for fire in fires), reverse=True)
    values, unburned = band(made.path), wfcast.open_cube().fire_modis.max("time").to_numpy() == 0
    near_fire = np.isfinite(values) & (values != plan.models[0].background("modis", 1))
    assert sum(fire.growth for fire in fires) == pytest.approx(values[near_fire & unburned].sum(), rel=1e-4)
    assert fires[0].drivers[0][1] > 0


def test_verification_scores_what_was_issued_and_nothing_later():
    ingested(detections())
    (issued,) = wfcast.predict(day(4))
    with rasterio.open(issued.path, "r+", IGNORE_COG_LAYOUT_BREAK="YES") as raster:
        raster.write(raster.read() / 2)
    rows = {row.label: row for row in wfcast.report(day(6)).verification}
    assert list(rows) == [*map(day, (5, 4, 3, 2, 1)), "All 5 days"]
    assert (rows[day(4)].made, rows[day(5)].made) == ("as issued", "re-run")
    assert rows[day(4)].scores["expected_cells"] == pytest.approx(issued.expected_cells / 2, rel=1e-4)
    assert rows[day(5)].scores["average_precision"] == wfcast.evaluate(day(5), day(5))["average_precision"]


def test_a_day_without_fire_or_history_still_gets_a_briefing(cli):
    ingested(detections(days=1), start="2021-07-20")
    page = Path(cli("report", "--date", "2021-07-21").stdout.strip()).read_text(encoding="utf-8")
    assert "No fire was detected" in page
    assert "None of the last days can be scored" in page


def test_californias_report_can_be_mailed(data):
    wfcast.ingest((data / "fires/test/us-2020").glob("*VIIRS*"), region="CA")
    assert wfcast.report("2020-09-28").path.stat().st_size < 10e6
