"""Against the real services: `pytest -m live -s`, with WFCAST_PROJECT set if your credentials name no project."""

import os

import pytest

import wfcast
from tests.loopback.fixtures import fire_cells
from wfcast.days import to_date, today

pytestmark = [pytest.mark.live, pytest.mark.enable_socket]

PROJECT = os.environ.get("WFCAST_PROJECT")
# The south-eastern United States, where something burns in every week of the year.
REGION = (-92, 29, -80, 35)


@pytest.mark.parametrize("source", ["earthengine", "open"])
def test_every_asset_holds_what_is_expected(source):
    assert [check for check in wfcast.doctor(source=source, project=PROJECT) if not check.passed] == []


def test_a_repeated_fetch_requests_no_pixels():
    assert wfcast.fetch((-122, 39.5, -121, 40.5), project=PROJECT).requests
    assert not wfcast.fetch().requests


@pytest.mark.parametrize(("sensor", "satellite"), [("viirs", "NOAA-20"), ("modis", None)])
def test_earth_engines_fire_cells_are_those_of_firms_points(sensor, satellite):
    period = {"start": to_date(today() - 7), "end": to_date(today() - 2)}
    results = [
        wfcast.fetch(
            REGION, workspace=source, source=source, layers="fires", sensor=sensor, project=PROJECT, **period
        )
        for source in ("earthengine", "open")
    ]
    days = set(results[0].fire_days[sensor]) & set(results[1].fire_days[sensor])
    rasters, points = (fire_cells(result.workspace, sensor, days, satellite) for result in results)
    if len(points) < 30:
        pytest.skip(f"only {len(points)} fire cells to compare")
    ratio, overlap = len(rasters) / len(points), 2 * len(rasters & points) / (len(rasters) + len(points))
    print(f"{sensor}: {ratio:.2f} cells for each of FIRMS's; overlap (Dice) {overlap:.2f}")
    assert 0.75 < ratio < 1.25 and overlap > 0.55
