import gzip
import json
import zipfile
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely

import wfcast
from tests.builders import BOX, day, detections, ingested
from wfcast import WfcastError
from wfcast.cube.workspace import Workspace
from wfcast.sources.numbers import settle_thousands, to_numbers

COMPARED = ["day", "minute", "lon", "lat", "sensor", "satellite", "frp"]


def stored(workspace="wfcast-data"):
    records = Workspace.open(workspace).fires().records().to_pandas()
    return records[~records.static].reset_index(drop=True)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def points(table):
    return geopandas.GeoDataFrame(
        table, geometry=geopandas.points_from_xy(table.longitude, table.latitude), crs=4326
    )


def respelled(table, layout):
    return table.assign(acq_date=pd.to_datetime(table.acq_date).dt.strftime(layout))


def zipped_shapefile(table, path):
    points(table.rename(columns=str.upper).assign(longitude=table.longitude, latitude=table.latitude)).drop(
        columns=["longitude", "latitude"]
    ).to_file("fire_archive.shp")
    with zipfile.ZipFile(path, "w") as archive:
        for part in Path().glob("fire_archive.*"):
            archive.write(part)
        archive.writestr("Readme.txt", "About this download")


WRITERS = {
    "semicolons.csv": lambda table, path: table.to_csv(path, index=False, sep=";", decimal=","),
    "tabs.txt": lambda table, path: table.to_csv(path, index=False, sep="\t"),
    "bom.csv": lambda table, path: table.to_csv(
        path, index=False, encoding="utf-8-sig", lineterminator="\r\n"
    ),
    "title.csv": lambda table, path: path.write_text(
        "Fires, August\n\n" + table.to_csv(index=False) + "\n,,\n"
    ),
    "upper.csv": lambda table, path: table.rename(columns=str.upper).to_csv(path, index=False),
    "día de fuego.csv": lambda table, path: table.to_csv(path, index=False),
    "day-first.csv": lambda table, path: respelled(table, "%d/%m/%Y").to_csv(path, index=False),
    "month-first.csv": lambda table, path: respelled(table, "%m/%d/%y").to_csv(path, index=False),
    "month-name.csv": lambda table, path: respelled(table, "%d %b %Y").to_csv(path, index=False),
    "no-zeros.csv": lambda table, path: table.astype({"acq_time": int}).to_csv(path, index=False),
    "thousands.csv": lambda table, path: table.replace({"acq_time": {"2105": "2,105"}}).to_csv(
        path, index=False
    ),
    "turn.csv": lambda table, path: table.assign(longitude=table.longitude + 360).to_csv(path, index=False),
    "packed.csv.gz": lambda table, path: path.write_bytes(gzip.compress(table.to_csv(index=False).encode())),
    "sheet.xlsx": lambda table, path: table.to_excel(path, index=False, startrow=2),
    "firms.json": lambda table, path: path.write_text(json.dumps(table.to_dict("records"))),
    "projected.gpkg": lambda table, path: points(table).to_crs(3310).to_file(path),
    "projected.geojson": lambda table, path: points(table).to_crs(3310).to_file(path),
    "shapefile.zip": zipped_shapefile,
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_as_people_save_it_gives_the_clean_records(name):
    table = detections(days=14, centres=[(-120.9, 39.6)], satellites=["Terra"])
    WRITERS[name](table, Path(name))
    wfcast.ingest(name, region=BOX)
    records = stored()
    expected = table.sort_values(["acq_date", "acq_time", "longitude", "latitude"])
    assert list(records.day) == [(pd.Timestamp(text) - pd.Timestamp(0)).days for text in expected.acq_date]
    assert list(records.minute) == [int(text[:2]) * 60 + int(text[2:]) for text in expected.acq_time]
    np.testing.assert_allclose(
        records[["lon", "lat", "frp"]], expected[["longitude", "latitude", "frp"]], rtol=1e-6
    )
    assert {*records.sensor, *records.satellite} == {"modis", "Terra"}


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        ("4,212,603.43 | 12.5", [4212603.43, 12.5]),
        ("4.212.603,43 | 12,5", [4212603.43, 12.5]),
        ("4 212 603,43 | −1,5", [4212603.43, -1.5]),
        ("1,234 | 987 | 12,345", [1234, 987, 12345]),
        ("1.234.567 | 1.234", [1234567, 1234]),
        ("1,234 | 5,678 | 1,234.5", [1234, 5678, 1234.5]),
        ("39,123 | 39,5 | 120", [39.123, 39.5, 120]),
        ("39.123 | n/a | 7", [39.123, np.nan, 7]),
        ("120.125 | n/a | 121", [120.125, np.nan, 121]),
    ],
)
def test_numbers_are_read_with_their_columns_marks(cells, numbers):
    column = settle_thousands(pd.DataFrame({"size": cells.split(" | ")}))["size"]
    np.testing.assert_array_equal(to_numbers(column), numbers)


def test_ingesting_twice_changes_nothing():
    table = detections()
    assert ingested(table).added == len(table)
    before = contents("wfcast-data")
    again = ingested(table)
    assert (again.added, again.dropped) == (0, {"duplicate": len(table)})
    assert contents("wfcast-data") == before


def test_the_order_of_overlapping_files_does_not_matter():
    table = detections()
    parts = {"early.csv": table[table.acq_date < day(5)], "late.csv": table[table.acq_date > day(2)]}
    for workspace, order in (("one", parts), ("other", reversed(parts))):
        for name in order:
            ingested(parts[name], workspace, name)
    pd.testing.assert_frame_equal(stored("one")[COMPARED], stored("other")[COMPARED])
    assert len(stored("one")) == len(table)


def test_dropped_rows_are_counted_by_reason(cli):
    table = detections()
    table.loc[0, "type"] = 2
    table.loc[1, "latitude"] = 98
    table.loc[2, "acq_date"] = "soon"
    table.loc[3, "longitude"] = -100
    pd.concat([table, table[10:12]]).to_csv("fires.csv", index=False)
    printed = cli("ingest", "fires.csv", "--region", BOX).stdout
    assert f"Added {len(table) - 4} modis" in printed
    for line in (
        "1 rows: no valid position",
        "1 rows: no valid date",
        "1 rows: outside the region",
        "2 rows: duplicate",
    ):
        assert line in printed
    assert "1 rows: static heat source" in printed


def test_an_ambiguous_date_order_is_refused_with_the_option_that_settles_it():
    table = respelled(detections(days=5), "%d/%m/%Y")
    with pytest.raises(WfcastError, match="--date-order dmy"):
        ingested(table)
    assert not Path("wfcast-data").exists()
    ingested(table, date_order="dmy")
    assert wfcast.info()["fires"]["modis"]["complete"] == [f"{day(0)}..{day(4)}"]


def test_a_flare_is_learned_from_its_past_and_a_long_wildfire_is_kept():
    flare = detections(days=300, centres=[(-121.0, 39.0)], satellites=["Terra"]).iloc[::30]
    flare = flare.assign(longitude=-121.005, latitude=39.005)
    wildfire = detections(days=40, centres=[(-120.2, 39.5)]).assign(longitude=-120.205, latitude=39.505)
    ingested(pd.concat([flare, wildfire]).drop(columns="type"))
    kept = stored()
    assert kept[kept.lon < -121].day.max() - kept.day.min() < 160
    assert kept[kept.lon > -121].day.nunique() == 40


def test_quiet_days_are_no_fire_in_a_quiet_file_and_unknown_in_a_busy_one():
    rng = np.random.default_rng(0)
    busy = detections(days=12, centres=rng.uniform((-121.4, 38.6), (-119.7, 39.9), (8, 2)))
    for workspace, table, gaps in (("busy", busy, [f"{day(5)}..{day(6)}"]), ("quiet", busy.iloc[::90], [])):
        ingested(table[~table.acq_date.isin([day(5), day(6)])], workspace)
        assert wfcast.info(workspace)["fires"]["modis"]["gaps"] == gaps


def test_a_satellite_that_is_silent_while_the_other_sees_fire_was_not_looking():
    table = detections(days=30, centres=[(-120.9, 39.6)])
    aqua = table[(table.satellite == "Aqua") & (table.acq_date >= day(20))].iloc[::6]
    ingested(pd.concat([table[table.satellite == "Terra"], aqua]))
    looked = wfcast.open_cube().satellites_modis[:, 150, 150].to_numpy()
    assert list(looked) == [1] * 20 + [2] * 10


def test_days_between_files_are_unknown_unless_a_period_is_stated():
    table = detections(days=10, centres=[(-120.9, 39.6)]).iloc[::6]
    ingested(table[table.acq_date < day(3)])
    ingested(table[table.acq_date > day(6)])
    assert wfcast.info()["fires"]["modis"]["gaps"] == [f"{day(3)}..{day(6)}"]
    ingested(table[table.acq_date > day(6)], start=day(3))
    assert wfcast.info()["fires"]["modis"]["gaps"] == []


def test_the_last_day_of_a_feed_is_partial():
    result = ingested(detections().assign(version="6.1NRT"))
    assert len(result.unknown["partial"]) == 1
    assert wfcast.info()["fires"]["modis"]["partial"] == [day(7)]


def test_perimeters_are_reported_fires_even_when_invalid():
    bow_tie = shapely.Polygon([(-121, 39), (-120.9, 39.1), (-120.9, 39), (-121, 39.1)])
    shapes = geopandas.GeoDataFrame(
        {"ALARM_DATE": [day(0), day(3)]}, geometry=[bow_tie, shapely.box(-120, 39, -119.9, 39.1)], crs=4326
    )
    shapes.to_file("perimeters.geojson")
    assert wfcast.ingest("perimeters.geojson", region=BOX).sensors == ["reported"]
    assert shapely.area(shapely.from_wkb(stored().perimeter)) == pytest.approx([0.005, 0.01])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"Invalid MAP_KEY.", "Invalid MAP_KEY"),
        (b"name,date\nCamp,2018-11-08\n", "no coordinates"),
        (b"lat,lon\n39,-121\n", "--date-column"),
        (b"latitude,longitude,acq_date\n-121,39,2021-08-01\n", "swapped"),
        (b"latitude,longitude,acq_date,frp\n39,-121,2021-08-01,3\n", "--sensor"),
        (b"latitude,longitude,date\n39,121,2021-08-01\n", "outside"),
        (b"latitude,longitude,date\n39,-121,13/08/2021\n39,-121,08/14/2021\n", "mixes day-first"),
        (bytes(range(256)), "UTF-8"),
    ],
)
def test_a_bad_file_is_refused_by_its_cause_and_loses_nothing(content, cause):
    ingested(detections())
    before = contents("wfcast-data")
    detections(seed=1).to_csv("good.csv", index=False)
    Path("bad.csv").write_bytes(content)
    with pytest.raises(WfcastError, match=cause):
        wfcast.ingest(["good.csv", "bad.csv"])
    assert contents("wfcast-data") == before


@pytest.mark.parametrize("seed", range(40))
def test_a_mangled_table_is_read_or_refused_but_never_crashes(seed):
    rng = np.random.default_rng(seed)
    content = bytearray(detections(days=2, centres=[(-120.9, 39.6)]).to_csv(index=False).encode())
    for at in rng.integers(len(content), size=rng.integers(1, 40)):
        content[at : at + rng.integers(3)] = rng.choice(
            [b",", b";", b'"', b"\n", b"-", b"9999", b"\xff", b"e99", b" "]
        )
    Path("fires.csv").write_bytes(content[: rng.integers(len(content) // 2, len(content))])
    try:
        added = wfcast.ingest("fires.csv", region=BOX).added
    except WfcastError:
        assert not Path("wfcast-data/fires.parquet").exists()
    else:
        assert len(stored()) == added


def test_a_workspace_keeps_its_region_and_grid():
    ingested(detections())
    for change in ({"region": "NV"}, {"grid": "2km"}):
        with pytest.raises(WfcastError, match="start another with --workspace"):
            wfcast.ingest("fires.csv", **change)


def test_an_absurd_grid_is_refused_with_the_limit():
    with pytest.raises(WfcastError, match="the limit is 250,000,000"):
        ingested(detections(), grid="1m")


REAL_FILES = {
    "test/us-2020/J1_VIIRS*": ("CA", {}, "viirs"),
    "test/los-angeles": ("CA", {}, "viirs"),
    "train/modis-west-2024/utah*": ("UT", {}, "modis"),
    "train/california-2017": ("CA", {}, "viirs"),
    "train/hms-2018-11": ("CA", {}, "modis viirs"),
    "train/australia-2019": ("113,-44,154,-10", {}, "modis"),
    "train/australia-2020": ("113,-44,154,-10", {}, "modis"),
    "train/canada/*Richardson*": (None, {}, "modis"),
    "train/us-2025": ("CA", {}, "viirs"),
    "formats/portugal_icnf": (None, {"crs": "EPSG:20790"}, "reported"),
}


@pytest.mark.parametrize("pattern", REAL_FILES)
def test_every_row_of_a_real_file_is_accounted_for(data, pattern):
    region, settings, sensors = REAL_FILES[pattern]
    paths = sorted((data / "fires").glob(pattern))
    files = [file for path in paths for file in ([path] if path.is_file() else path.iterdir())]
    rows = sum(len(pd.read_csv(file, usecols=[0], encoding="latin-1")) for file in files)
    result = wfcast.ingest(paths, region=region, **settings)
    assert result.sensors == sensors.split()
    assert 0 < result.added == rows - sum(result.dropped.values())


def test_real_gaps_are_found(data):
    wfcast.ingest(data / "fires/train/us-2015", region="OR")
    complete = wfcast.info()["fires"]["modis"]["complete"]
    known = {str(day.date()) for run in complete for day in pd.date_range(run[:10], run[-10:])}
    assert {"2015-08-24", "2015-09-20", "2015-10-15"} <= known
    assert not {"2015-08-29", "2015-09-06", "2015-10-05"} & known


@pytest.mark.parametrize(
    ("folder", "cause"),
    [
        ("france_promethee", "no coordinates"),
        ("calfire_frap", "no coordinates"),
        ("portugal_icnf", "no valid position"),
    ],
)
def test_real_lists_without_usable_positions_say_so(data, folder, cause):
    with pytest.raises(WfcastError, match=cause):
        wfcast.ingest(data / "fires/formats" / folder)
