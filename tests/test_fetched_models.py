"""Models and reports on what `fetch` really stores, from the loopback Earth Engine."""

import numpy as np
import pytest

import wfcast
from tests.benchmark_files import made_up_tiles, write_ndws
from tests.builders import band
from tests.loopback import fixtures
from tests.loopback.fixtures import AUGUST, BOX, world_of
from tests.test_outlook import train as train_outlook
from wfcast.days import day_number

serve = fixtures.serve


def test_a_benchmark_bundle_fetches_its_layers_then_predicts_explains_and_briefs(serve, tmp_path):
    serve(world_of(range(AUGUST - 90, AUGUST + 30)))
    files = write_ndws(tmp_path, {"train": made_up_tiles(4), "eval": made_up_tiles(2, 1)})
    bundle = wfcast.train(data=files, model="autoencoder", epochs=1, batch_size=4, out="ndws")
    wfcast.fetch(BOX, layers="fires", start="2020-08-19", end="2020-08-19")
    (forecast,) = wfcast.predict("2020-08-20", model=bundle.path)
    assert {"layer_erc", "layer_drought", "layer_ndvi", "layer_wind_direction"} <= forecast.provenance.keys()
    assert np.nanstd(band(forecast.path)) > 0
    explained = wfcast.explain("2020-08-20", model=bundle.path, draws=4)
    assert explained["prediction"] == pytest.approx(forecast.expected_cells, rel=1e-4)
    assert "wind_direction" in wfcast.report("2020-08-20", model=bundle.path).path.read_text(encoding="utf-8")


def test_an_outlook_trains_and_predicts_on_the_fetched_seasonal_cube(serve):
    serve(world_of(range(day_number("2016-11-01"), day_number("2020-01-20"))))
    wfcast.fetch(BOX, layers="seasonal", start="2017-01-01", end="2019-12-31")
    bundle = train_outlook(model="vit", train="2017:2018", val="2019")
    (outlook,) = wfcast.predict(model=bundle.path)
    assert str(outlook.date) == "2020-01-01"
    assert outlook.provenance["layer_vpd"].endswith("seasonal.zarr")
    assert 0 < outlook.peak <= 1
