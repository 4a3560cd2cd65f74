"""What a release stored must open, whole, in every later one.

The files are made from simulated data, and the numbers are what that release got from them. Never rewrite either.
"""

import json
import shutil
from pathlib import Path

import pytest

import wfcast
from wfcast import WfcastError


@pytest.fixture(autouse=True)
def _version_1(_own_folder):
    shutil.copytree(Path(__file__).parent / "stored/v1", Path(), dirs_exist_ok=True)


def test_the_workspace_opens_whole():
    totals = {name: float(values.sum(dtype=float)) for name, values in wfcast.open_cube("workspace").items()}
    assert totals == pytest.approx(
        {
            "region": 2453,
            "fire_viirs": 571,
            "frp_viirs": 8407.009,
            "satellites_viirs": 368_640,
            "elevation": 2_612_869.6,
            "tree_cover": 146_366.63,
            "wind_direction": 127_483_360,
            "wind_speed": 1_900_388.1,
        },
        rel=1e-5,
    )


def test_the_next_day_bundle_forecasts_as_it_did():
    (forecast,) = wfcast.predict(workspace="workspace", model="next-day")
    assert (forecast.expected_cells, forecast.peak) == pytest.approx((99.98828, 0.847198), rel=1e-4)


def test_the_outlook_bundle_forecasts_as_it_did():
    (forecast,) = wfcast.predict(model="outlook", data="simulated_cube.nc")
    assert forecast.expected_cells == pytest.approx(266.1297, rel=1e-4)


def test_the_forest_scores_as_it_did():
    applied = wfcast.occurrence("simulated_cells.csv", label="fire", model="forest", grid="20km")
    assert applied.metrics["applied"]["auc"] == pytest.approx(0.923803, abs=1e-5)


@pytest.mark.parametrize("file", [Path("workspace/workspace.json"), Path("next-day/card.json")])
def test_a_newer_format_is_refused_by_name(file):
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format_version": 99}))
    with pytest.raises(WfcastError, match=f"{file.parent} was written by a newer wfcast"):
        wfcast.predict(workspace="workspace", model="next-day")
