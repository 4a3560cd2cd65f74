"""Tables and vectors as people really save them: each gives the clean result, or a message that names the cause."""

import zipfile
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from rasterio.warp import transform

import wfcast
from tests.builders import BOX, day, detections, forecast, ingested
from wfcast import WfcastError
from wfcast.geo.regions import resolve_region
from wfcast.geo.vectors import read_vector
from wfcast.sources.dates import to_minutes, to_minutes_since_1970
from wfcast.sources.fire_files import read_fire_file
from wfcast.sources.located import Layout
from wfcast.sources.numbers import to_numbers
from wfcast.sources.tables import read_table


def table_of(text):
    Path("t.csv").write_text(text, encoding="utf-8")
    return read_table(Path("t.csv"))


def records_of(table, **layout):
    table.to_csv("t.csv", index=False)
    return read_fire_file(Path("t.csv"), Layout(**layout)).records


def vector(name, *shapes, crs=4326, **columns):
    geopandas.GeoDataFrame(columns, geometry=list(shapes), crs=4326).to_crs(crs).to_file(name)
    return Path(name)


def feed(days=8, seed=0):
    """Fire all over a continent, at all hours."""
    rng, count = np.random.default_rng(seed), 150 * days
    return pd.DataFrame(
        {
            "longitude": rng.uniform(-124, -100, count).round(4),
            "latitude": rng.uniform(32, 46, count).round(4),
            "acq_date": [day(int(number)) for number in rng.integers(days, size=count)],
            "acq_time": rng.integers(24, size=count) * 100 + 30,
            "satellite": "Aqua",
        }
    )


def fires_held():
    return wfcast.info()["fires"]["modis"]


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ('x,y\n"436,234","4,424,875"\n"512,001","4,400,000"', [436_234, 512_001]),
        ("x;y\n436.234;4.424.875\n512.001;4.400.000", [436_234, 512_001]),
        ("x;y\n1.432;0,5\n837;12,25", [1432, 837]),
        ("x;y\n1,432;0,5\n100;12,25", [1.432, 100]),
        ("x,y\n1.432,0.5\n837,12.25", [1.432, 837]),
        ("lat;y\n38.123;0,5\n39;12,25", [38.123, 39]),
        ("x,y\n" + "1.001,7\n" * 30 + "5,8", [1.001] * 30 + [5]),
        ("x;y\n1,250;7\n2;8", [1.25, 2]),
        ("x;y\n-3.512;0,5\n-3.400;12,25", [-3.512, -3.4]),
        ("x,y\n" + "120,0.5\n" * 1001 + '"1,234",0.5', [120] * 1001 + [1234]),
        ("x,y\n(0.5),1\n7.25-,2", [-0.5, -7.25]),
        ("x,y\n23.5%,1\n7 %,2", [23.5, 7]),
    ],
)
def test_the_rest_of_a_file_settles_whether_a_mark_groups_thousands(text, numbers):
    assert to_numbers(table_of(text).cells.iloc[:, 0]).tolist() == numbers


@pytest.mark.parametrize("row", ['7,7,"La Dehesa', '7,"La Dehesa,7'])
def test_a_quote_that_is_never_closed_is_refused_and_a_note_of_many_lines_is_not(row):
    rows = ["a,b,c", *["1,2,3"] * 5]
    for ending, following in (("\n", rows[1:]), ("\n\n", rows[1:]), ("\r", rows[1:2])):
        with pytest.raises(WfcastError, match=r"La Dehesa.* is never closed"):
            table_of(ending.join([*rows, row, *following]))
    assert (
        len(table_of("\n".join([*rows, '7,7,"one, two\nthree, or, so\nfour\nfive"', *rows[1:]])).cells) == 11
    )


def test_a_table_that_goes_on_in_other_sheets_is_refused_and_notes_are_not():
    table = detections(days=2)
    for second, name in ((table, "years.xlsx"), (pd.DataFrame({"About": ["FIRMS"]}), "notes.xlsx")):
        with pd.ExcelWriter(name) as book:
            table.to_excel(book, sheet_name="2020", index=False)
            second.to_excel(book, sheet_name="2021", index=False)
    assert len(read_table(Path("notes.xlsx")).cells) == len(table)
    with pytest.raises(WfcastError, match="2020, 2021"):
        read_table(Path("years.xlsx"))


def test_a_column_is_found_by_the_closest_reading_of_its_name():
    table = table_of("Fires (2019),Fires (2020),burned,burned_%,area (ha)\n1,2,3,4,5")
    assert [table.column(name).item() for name in ("fires (2020)", "BURNED", "burned %", "area")] == [*"2345"]
    assert table.find("area (%)") is None


@pytest.mark.parametrize(
    ("text", "order", "meant"),
    [
        ("2020-08-13 23:30 UTC-07:00", None, "2020-08-14 06:30"),
        ("Thu Aug 13 2020 23:30:00 GMT-0700 (Pacific Daylight Time)", None, "2020-08-14 06:30"),
        ("14/08/2020 13:00 (UTC+10)", None, "2020-08-14 03:00"),
        ("202008131030", None, "2020-08-13 10:30"),
        ("20200813103000", None, "2020-08-13 10:30"),
        ("1597314600", None, "2020-08-13 10:30"),
        ("1597314600000", None, "2020-08-13 10:30"),
        ("20-Aug-13", "ymd", "2020-08-13"),
        ("2020366", None, "2020-12-31"),
        ("2021366", None, None),
        ("1317-08-13", None, None),
        ("2020٣", None, None),
    ],
)
def test_dates_mean_what_their_writer_meant(text, order, meant):
    wanted = pd.Timestamp(meant).timestamp() / 60 if meant else np.nan
    np.testing.assert_equal(to_minutes_since_1970(pd.Series([text]), order, "f"), [wanted])


def test_short_years_that_may_come_first_are_asked_about_and_impossible_hours_are_unknown():
    with pytest.raises(WfcastError, match="year first or last"):
        to_minutes_since_1970(pd.Series([f"20-09-{number:02}" for number in range(1, 20)]), None, "f")
    np.testing.assert_equal(to_minutes(pd.Series(["13:05 AM", "99:10 PM", "1:05 PM"])), [np.nan, np.nan, 785])


def test_false_alarms_in_words_are_dropped():
    table = pd.DataFrame({"lon": -8.0, "lat": 40 + np.arange(4), "date": day(0)})
    assert records_of(table.assign(false_alarm=["TRUE", "FALSE", "sim", "0"])).lat.tolist() == [41, 43]


def test_detections_that_a_spreadsheet_rounded_onto_one_place_all_count():
    table = detections()
    assert ingested(table.round({"latitude": 2, "longitude": 2})).added == len(table)


def test_each_point_of_a_multipoint_is_a_fire():
    points = shapely.points([-120, -120.1, -120.2], 39)
    path = vector("f.gpkg", shapely.multipoints(points[:2]), points[2], date=[day(0)] * 2)
    assert sorted(read_fire_file(path, Layout()).records.lon) == [-120.2, -120.1, -120]


def test_the_portuguese_lists_own_degrees_expose_a_wrong_coordinate_system(data, cli):
    file = next((data / "fires/formats/portugal_icnf").iterdir())
    assert "from its own lon and lat" in cli("ingest", file, "--crs", "EPSG:3763", fails=True).stderr
    assert "not all sound decimal degrees" in cli("ingest", file, "--crs", "EPSG:20790").stderr


def test_one_stray_row_does_not_stretch_the_coverage():
    table = detections()
    ingested(table, "clean", region="CA", covers=None)
    table.loc[0, ["latitude", "longitude"]] = 3.9, -12.1
    ingested(table, region="CA", covers=None)
    assert fires_held()["share_of_region"] == wfcast.info("clean")["fires"]["modis"]["share_of_region"] < 0.1


def test_one_states_file_does_not_speak_for_its_neighbour(data):
    folder = data / "fires/train/modis-west-2024"
    for file, region in (("california", "NV"), ("california", "CA"), ("nevada", "Nevada")):
        wfcast.ingest(folder / f"{file}_2024.csv", region=region, workspace=region, sensor="modis")
    shares = [wfcast.info(region)["fires"]["modis"]["share_of_region"] for region in ("NV", "CA", "Nevada")]
    assert shares[0] < 0.2 < 0.99 < min(shares[1:])
    # Quebec was quiet that year, and is no less part of Canada.
    wfcast.ingest(data / "fires/train/canada/modis_2019_Canada.csv", region="-79,50,-64,60", grid="10km")
    assert fires_held()["share_of_region"] == 1


@pytest.mark.parametrize(
    ("states", "covered"),
    [
        (["california"], [True, False]),
        (["nevada"], [False, True]),
        (["california", "nevada"], [True, True]),
    ],
)
def test_a_state_without_a_file_is_no_data_on_a_map_that_holds_it(data, states, covered):
    files = [data / f"fires/train/modis-west-2024/{state}_2024.csv" for state in states]
    wfcast.ingest(files, region="-121,37,-116,40", sensor="modis")
    wfcast.predict(date="2024-07-28", out="maps")
    with rasterio.open("maps/fire_probability_2024-07-28.tif") as raster:
        yosemite_and_austin = zip(
            *transform("EPSG:4326", raster.crs, [-119.6, -117.1], [37.7, 39.5]), strict=True
        )
        assert [bool(np.isfinite(bands[0])) for bands in raster.sample(yosemite_and_austin)] == covered


def test_a_neighbours_file_is_passed_over_and_one_without_signs_is_refused():
    table = detections()
    for name, lon in {"a": table.longitude, "east": table.longitude + 20, "bare": -table.longitude}.items():
        table.assign(longitude=lon).to_csv(f"{name}.csv", index=False)
    with pytest.raises(WfcastError, match="unsigned"):
        wfcast.ingest(["a.csv", "bare.csv"], region=BOX)
    assert wfcast.ingest(["a.csv", "east.csv"], region=BOX).added == len(table)


def test_a_busy_feed_cannot_be_quiet_after_its_end_nor_whole_on_a_day_that_starts_late():
    table = feed()
    ingested(table[(table.acq_date > day(0)) | (table.acq_time > 1500)], end=day(12))
    held = fires_held()
    assert (held["partial"], held["complete"]) == ([day(0)], [f"{day(1)}..{day(7)}"])


def test_a_feed_saved_a_day_to_a_file_forecasts_as_the_whole_does():
    table = detections().assign(version="6.1NRT")
    ingested(table, "whole")
    for date, rows in table.groupby("acq_date"):
        rows.to_csv(f"day-{date}.csv", index=False)
    wfcast.ingest(Path().glob("day-*.csv"), region=BOX, covers="-125,35,-115,43")
    np.testing.assert_array_equal(forecast(7), forecast(7, "whole"))


def test_overlapping_parts_leave_no_hole_and_a_zipped_folder_is_read():
    outer = shapely.box(-123, 38, -122, 39)
    Path("shapes").mkdir()
    vector("shapes/área.geojson", shapely.MultiPolygon([outer, shapely.box(-122.7, 38.3, -122.3, 38.7)]))
    with zipfile.ZipFile("área.zip", "w") as archive:
        archive.write("shapes/área.geojson")
    assert resolve_region("área.zip").outline.equals(outer)


@pytest.mark.parametrize(("east", "crs"), [(181, 4326), (-179, 4326), (181, 3460)])
def test_shapes_cross_the_date_line_the_short_way(east, crs):
    ring = [(179, -17), (east, -17), (east, -16), (179, -16)]
    shapes = read_vector(
        vector("f.gpkg", shapely.Polygon(ring), shapely.LineString(ring[:2]), crs=crs)
    ).geometry
    assert shapes[0].area == pytest.approx(2)
    assert shapes[1].length == pytest.approx(2)
    assert shapely.contains_xy(shapes[0], [179.5, -179.5, 0], -16.5).tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("shape", "area"),
    [
        (shapely.box(-180, -20, 180, 20), 360 * 40),
        (shapely.box(-170, -60, 170, 75), 340 * 135),
        (shapely.box(350, 40, 4, 48), 14 * 8),
        (shapely.MultiPolygon([shapely.box(179, -17, -179, -16), shapely.box(-4, 43, 6, 50)]), 2 + 70),
    ],
)
def test_only_edges_that_jump_are_taken_the_short_way(shape, area):
    assert read_vector(vector("w.gpkg", shape)).geometry[0].area == area


def test_swapped_coordinates_in_a_region_file_are_named():
    ring = shapely.transform(shapely.box(-121.5, 38.5, -119.5, 40), lambda xy: xy[:, ::-1])
    with pytest.raises(WfcastError, match="swapped"):
        resolve_region(vector("r.geojson", ring))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"region": "0,-10,360,10"}, "at most 150°"),
        ({"region": "180,0,-180,10"}, "Swap the two"),
        ({"grid": "100000km"}, "limit for --grid"),
        ({"region": "x" * 300}, "is not a region"),
        ({"workspace": "s3://bucket/fires"}, "no local folder"),
    ],
)
def test_absurd_places_get_a_message(settings, message):
    with pytest.raises(WfcastError, match=message):
        ingested(detections(), **settings)


def test_a_tilde_is_the_home_folder_in_every_path(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    detections().to_csv("f.csv", index=False)
    vector("r.geojson", resolve_region(BOX).outline)
    assert wfcast.hotspots("~/f.csv", region="~/r.geojson", out="~/o").paths[0].parent == tmp_path / "o"


def test_the_same_features_in_two_formats_count_once():
    cells = [shapely.box(x, y, x + 0.1, y + 0.1) for x in np.arange(6) / 10 for y in 39 + np.arange(6) / 10]
    files = [vector(f"zones.{suffix}", *cells, v=np.arange(36.0)) for suffix in ("gpkg", "geojson")]
    once, twice = (wfcast.hotspots(given, value="v", distance="15km").summary for given in (files[:1], files))
    assert (twice["analysed"], twice["classes"]) == (36, once["classes"])
