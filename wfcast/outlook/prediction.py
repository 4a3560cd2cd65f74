"""Writing outlooks: probability, its anomaly and climatology, with their maps, style and STAC item."""

from pathlib import Path
from typing import Any

import numpy as np

from wfcast.days import describe, to_date
from wfcast.forecast.result import Forecast
from wfcast.models.bundle import Bundle
from wfcast.outlook import request
from wfcast.outlook.inference import Model, Scene
from wfcast.outlook.inputs import Inputs, Outlook
from wfcast.outlook.sources import Locations, open_for
from wfcast.products.cog import Band, write_cog
from wfcast.products.legends import PROBABILITY, Legend, write_qgis_style
from wfcast.products.maps import Caption, write_map
from wfcast.products.names import cog_name
from wfcast.products.stac import write_stac_item
from wfcast.progress import track

BANDS = (Band("fire_probability"), Band("anomaly", "strongest"), Band("climatology"))
ANOMALY = Legend(
    "Points above climatology",
    (-0.2, -0.1, -0.03, 0.03, 0.1, 0.2),
    ("#2166ac", "#67a9cf", "#c9e1ee", "#ecebe6", "#fbd0b5", "#ef8a62", "#b2182b"),
    ("below −20", "−20 to −10", "−10 to −3", "−3 to +3", "+3 to +10", "+10 to +20", "+20 or more"),
)


def predict_outlook(
    bundle: Bundle,
    locations: Locations,
    dates: range | None,
    lead: int | None,
    device: str,
    precision: str | None,
    out: Path | None,
) -> list[Forecast]:
    """One forecast for each period that holds one of the `dates`; without any, the latest at each lead."""
    sources, model = (
        open_for(bundle, locations),
        Model.load(bundle, device, precision),
    )
    outlooks = request.choose_outlooks(model, sources, dates, lead)
    folders = [out or locations.folder("forecasts", bundle, outlook.lead) for outlook in outlooks]
    inputs = request.stage(model, sources, outlooks, folders[0])
    jobs = track(list(zip(outlooks, folders, strict=True)), "Forecasting")
    return [_write(bundle, model, inputs, outlook, folder) for outlook, folder in jobs]


def _write(bundle: Bundle, model: Model, inputs: Inputs, outlook: Outlook, folder: Path) -> Forecast:
    scene, tags = Scene.of(inputs, outlook), request.provenance(bundle, model, inputs, outlook)
    probability, first_day = model.probability(scene), to_date(outlook.days.start)
    usual = np.where(np.isnan(probability), np.nan, scene.local.smoothed)
    bands = np.array([probability, probability - usual, usual])
    cog = write_cog(folder / cog_name(outlook.days.start), inputs.grid, BANDS, bands, tags)

    days, departure = describe(outlook.days), f"Probability less the climatology of {tags['climatology']}"
    anomaly = write_map(cog, ANOMALY, _caption(f"Fire anomaly, {days}", departure, tags), band=2)
    anomaly = anomaly.replace(folder / f"fire_anomaly_{first_day}.png")
    # A file's zeros may be sea, desert, or a neighbour that it does not cover. They are no evidence of a low risk.
    legend = PROBABILITY.setting_apart(model.card.background, "#c4cbd1", "no fire on record")
    picture = write_map(cog, legend, _caption(f"Fire outlook, {days}", tags["meaning"], tags))
    files = [cog, picture, write_qgis_style(cog, legend)]
    item_id = f"{bundle.path.name}-lead{outlook.lead}-{first_day}"
    files += [write_stac_item(item_id, files, inputs.grid, outlook.days, tags), anomaly]
    return Forecast(
        first_day, files, float(np.nansum(probability)), float(np.fmax(probability, 0).max()), tags
    )


def _caption(title: str, subtitle: str, tags: dict[str, Any]) -> Caption:
    notes = [
        f"Lead {tags['lead']}: issued {tags['issued'][:10]} from fire up to {tags['fire_last_day']}, "
        f"in {tags['source']}. Model: {tags['model']}.",
        f"{tags['model_knows']} Where the data never record fire, as beyond their borders, it cannot judge.",
    ]
    if tags["in_training_years"]:
        notes.append("NOT A FORECAST: the model was trained on this period.")
    return Caption(title, subtitle, notes, tags["simulated"])
