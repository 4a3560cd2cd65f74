"""Reading seasonal cubes and climate indices."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from tests.outlook_data import cube, eight_day, monthly, save
from wfcast import WfcastError
from wfcast.days import day_number, describe, parse_period
from wfcast.periods import EIGHT_DAY, MONTHLY, RUNNING, Calendar
from wfcast.sources import seasonal
from wfcast.sources.indices import read_indices, write_index
from wfcast.sources.seasonal import Cube


def days_of(times):
    return times.to_numpy().astype("M8[D]").astype(int)


def read_whole(opened, name):
    values = np.full((len(opened.numbers), *opened.grid.shape.yx), np.nan, np.float32)
    for numbers, rows, cols, block in opened.blocks(name, opened.numbers):
        values[np.searchsorted(opened.numbers, numbers), rows, cols] = block
    return values


@pytest.mark.parametrize(
    ("times", "kind"),
    [
        (eight_day(5), EIGHT_DAY),
        (monthly(5), MONTHLY),
        (pd.date_range("2001-01-03", periods=230, freq="8D"), RUNNING),
    ],
)
def test_periods_tile_time(times, kind):
    days = days_of(times)
    calendar = Calendar.of(days, "cube")
    numbers = calendar.numbers(days)
    assert calendar.kind == kind
    assert (np.diff(numbers) == 1).all()
    every_day = np.arange(days[0], days[-1])
    assert (calendar.numbers(every_day) == numbers[np.searchsorted(days, every_day, "right") - 1]).all()
    assert (calendar.starts(numbers) == days).all()


def test_the_last_period_of_a_year_is_short():
    calendar = Calendar(EIGHT_DAY)
    assert describe(calendar.days(calendar.number(day_number("2019-12-31")))) == "2019-12-27..2019-12-31"
    assert describe(calendar.days(calendar.number(day_number("2020-12-31")))) == "2020-12-26..2020-12-31"
    assert len(calendar.within(parse_period("2019:2020"))) == 92
    assert len(calendar.within(parse_period("2019-01-02:2019-01-23"))) == 1


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2001", periods=40),
        eight_day(2) + pd.Timedelta(days=4),
        monthly(1).repeat(2),
        monthly(1)[:1],
    ],
    ids=["daily", "dated by the middle", "repeated", "one"],
)
def test_other_time_steps_are_refused(times, tmp_path):
    with pytest.raises(WfcastError, match=r"one step a month|2001-01-01 repeated"):
        Cube.open(save(cube(times, (3, 4)), tmp_path / "cube.nc"))


def as_zarr(dataset, folder):
    dataset.to_zarr(folder / "cube.zarr", zarr_format=2, encoding={"fire_count": {"chunks": (24, 4, 5)}})
    return folder / "cube.zarr"


def east_to_360(dataset):
    return dataset.assign_coords(lon=dataset.lon % 360).sortby("lon")


LAYOUTS = {
    "zarr in long chunks": as_zarr,
    "south first": lambda data, folder: save(data.sortby("lat"), folder / "cube.nc"),
    "transposed": lambda data, folder: save(data.transpose("lon", "lat", "time"), folder / "cube.nc"),
    "0 to 360": lambda data, folder: as_zarr(east_to_360(data), folder),
    "mid-month": lambda data, folder: save(
        data.assign_coords(time=data.time + pd.Timedelta(days=15)), folder / "cube.nc"
    ),
    "no leap years": lambda data, folder: save(data.convert_calendar("noleap"), folder / "cube.nc"),
    "a level of one": lambda data, folder: save(data.expand_dims(level=[0], axis=1), folder / "cube.nc"),
    "undeclared fill": lambda data, folder: save(data.fillna(9.96921e36), folder / "cube.nc"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_gives_the_same_maps(layout, tmp_path, monkeypatch):
    monkeypatch.setattr(seasonal, "BLOCK_VALUES", 100)
    data = cube(monthly(2), (6, 12), 30, (-180, 90))
    data.fire_count[3, 2, 1] = np.nan
    opened = Cube.open(LAYOUTS[layout](data, tmp_path))
    assert tuple(opened.grid.boundingbox) == (-180, -90, 180, 90)
    assert (opened.calendar.starts(opened.numbers) == days_of(monthly(2))).all()
    np.testing.assert_array_equal(read_whole(opened, "fire_count"), data.fire_count)


def test_a_stored_chunk_is_unpacked_once(tmp_path, monkeypatch):
    monkeypatch.setattr(seasonal, "BLOCK_VALUES", 100)
    opened, shapes = Cube.open(as_zarr(cube(monthly(2), (8, 10)), tmp_path)), []
    monkeypatch.setattr(Cube, "_read", lambda _, array: shapes.append(array.shape) or array.to_numpy())
    assert max(block.size for *_, block in opened.blocks("fire_count", opened.numbers)) <= 100
    assert shapes == [(24, 4, 5)] * 4


def test_seasfire_masks_lags_and_indices(tmp_path):
    times = eight_day(2)
    data = cube(times, (3, 4)).rename(fire_count="gwis_ba")
    data["gwis_ba_valid_mask"] = ("time", (times.year == 2002).astype("i1"))
    data["ndvi"] = data.gwis_ba.where(data.time < np.datetime64("2002-06-01"))
    data["own"] = data.gwis_ba.assign_attrs(latency_days=3)
    # Each step holds the month of its last day, as a mean over its days would in part.
    ends = pd.DatetimeIndex([*times[1:], "2003-01-01"]) - pd.Timedelta(days=1)
    data["oci_epo"] = ("time", np.where(ends.month == 12, -99.9, ends.month))
    opened = Cube.open(save(data, tmp_path / "cube.nc"))
    assert np.isnan(read_whole(opened, "gwis_ba")[:46]).all()
    assert opened.edge_period("gwis_ba", last=False) == opened.numbers[46]
    assert opened.edge_period("ndvi") == opened.calendar.number(day_number("2002-05-31"))
    assert [opened.latency(name) for name in ("gwis_ba", "ndvi", "own")] == [90, 48, 3]
    assert opened.indices() == {
        "epo": {month: month % 12 + 1 for month in range(372, 396) if month % 12 != 11}
    }


def test_a_period_that_has_not_ended_is_left_out(tmp_path, monkeypatch):
    monkeypatch.setattr(seasonal, "today", lambda: day_number("2001-12-20"))
    assert len(Cube.open(save(cube(monthly(1), (3, 4)), tmp_path / "cube.nc")).numbers) == 11


def test_files_that_are_no_cube_are_refused(tmp_path):
    flat = xr.Dataset({"fire": (("lat", "lon"), np.ones((2, 2)))}, {"lat": [0, 1], "lon": [0, 1]})
    for path, message in (
        (tmp_path / "none.nc", "no file"),
        (save(flat, tmp_path / "flat.nc"), "no time axis"),
    ):
        with pytest.raises(WfcastError, match=message):
            Cube.open(path)


PSL = """ 2001 2002
 2001 1 2 3 4 5 6 7 8 9 10 11 -7.77
 2002 -1.5 -99.90 0 0 0 0 0 0 0 0 0 9999.00
 -7.77
 2 notes, 1 line
"""


@pytest.mark.parametrize(
    "text", [PSL, "\ufeff" + PSL.replace("\n", "\r\n"), PSL.replace(" ", "\t"), PSL.partition("\n")[2]]
)
def test_index_files_and_their_marks_for_missing(text, tmp_path):
    (tmp_path / "Nina34.anom.data").write_bytes(text.encode())
    expected = (
        {372 + month: month + 1 for month in range(11)} | {384: -1.5} | dict.fromkeys(range(386, 395), 0)
    )
    assert read_indices(tmp_path) == {"nina34_anom": expected}
    assert read_indices(write_index(tmp_path / "copy.data", expected)) == {"copy": expected}


@pytest.mark.parametrize(
    "text", ["<html>Not found</html>", PSL.replace(" 3 4", " 4"), PSL.replace(" 2002 -", " 2004 -")]
)
def test_a_broken_index_file_is_named(text, tmp_path):
    (tmp_path / "nao.data").write_text(text)
    with pytest.raises(WfcastError, match=r"nao\.data is not in NOAA PSL's layout"):
        read_indices(tmp_path)


def test_noaas_two_formats_agree(data):
    folder = data / "seasonal/climate_indices"
    files, table = read_indices(folder), read_indices(folder / "tele_index.nh")
    for name in ("nao", "ea", "epo", "pna", "wp"):
        assert [files[name].get(month) for month in range(360, 600)] == [
            table[name].get(month) for month in range(360, 600)
        ]
    assert not any(month % 12 == 11 for month in files["epo"])
    assert max(files["pdo"]) == (2022 - 1970) * 12 + 5
    assert all(abs(value) < 30 for series in files.values() for value in series.values())
