import os
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pystac
import pytest
import rasterio
from affine import Affine
from odc.geo.geobox import GeoBox
from PIL import Image, ImageColor
from rio_cogeo import cog_validate

import wfcast
from tests.builders import band, cell_of, day, detections, ingested
from wfcast.products.cog import Band, write_cog
from wfcast.products.legends import PROBABILITY
from wfcast.products.maps import GUTTER, HEADER, MAP_SIDE, Caption, write_map


def grid_of(height, width):
    return GeoBox((height, width), Affine(1000, 0, -2e6, 0, -1000, 2e6), "EPSG:5070")


def overviews(path, number=1):
    with rasterio.open(path) as raster:
        levels = range(len(raster.overviews(number)))
    for level in levels:
        with rasterio.open(path, overview_level=level) as overview:
            yield overview.read(number)


@pytest.mark.parametrize("shape", [(3, 5), (257, 1001), (2301, 515)])
def test_a_cog_is_valid_and_holds_what_was_written(shape):
    values = np.random.default_rng(0).random((2, *shape), np.float32)
    values[:, 0] = np.nan
    path = write_cog(Path("a.tif"), grid_of(*shape), [Band("one"), Band("<two>")], values, {"note": "a & b"})
    assert cog_validate(path, strict=True, quiet=True) == (True, [], [])
    with rasterio.open(path) as raster:
        np.testing.assert_array_equal(raster.read(), values)
        assert (raster.descriptions, raster.tags()["note"]) == (("one", "<two>"), "a & b")
        assert raster.transform == grid_of(*shape).affine
        assert np.isnan(raster.nodata)
    assert list(Path().iterdir()) == [path]


def test_a_one_cell_fire_stays_visible_in_every_overview_and_on_the_map():
    values = np.full((2, 2301, 1500), 1e-5, np.float32)
    values[:, 2300, 777] = 0.9, -3
    path = write_cog(Path("a.tif"), grid_of(2301, 1500), [Band("p"), Band("z", "strongest")], values, {})
    levels = list(overviews(path))
    assert len(levels) == 4
    for level, overview in enumerate(levels, 1):
        assert overview[2300 >> level, 777 >> level] == np.float32(0.9)
        assert np.count_nonzero(overview == np.float32(1e-5)) == overview.size - 1
    assert [overview.min() for overview in overviews(path, 2)] == [-3] * 4
    picture = np.array(Image.open(write_map(path, PROBABILITY, Caption("A"))))
    assert (picture[:, :620] == ImageColor.getrgb(PROBABILITY.colours[-1])).all(axis=-1).any()


@pytest.mark.parametrize("corner", [(0, 0), (0, 299), (299, 0), (299, 299)])
def test_a_close_up_at_the_edge_of_the_map_keeps_its_number(corner):
    path = write_cog(Path("a.tif"), grid_of(300, 300), [Band("p")], np.zeros((300, 300)), {})
    once, twice = (
        Image.open(write_map(path, PROBABILITY, Caption("A"), close_ups=[corner] * times)).crop(
            (GUTTER, HEADER, GUTTER + MAP_SIDE, HEADER + MAP_SIDE)
        )
        for times in (1, 2)
    )
    assert once.tobytes() != twice.tobytes()  # the second adds only its number


def test_a_south_up_grid_is_refused():
    with pytest.raises(ValueError, match="north-up"):
        write_cog(Path("a.tif"), grid_of(4, 4).flipy(), [Band("p")], np.zeros((4, 4)), {})


def test_a_failed_write_leaves_the_earlier_file():
    path = write_cog(Path("a.tif"), grid_of(4, 4), [Band("p")], np.ones((4, 4)), {})

    def failing():
        yield (slice(0, 2), slice(0, 4)), np.zeros((1, 2, 4))
        raise OSError("No space left on device")

    with pytest.raises(OSError, match="No space"):
        write_cog(path, grid_of(4, 4), [Band("p")], failing(), {})
    assert (band(path) == 1).all()
    assert list(Path().iterdir()) == [path]


def test_a_cog_that_gdal_cut_short_in_silence_is_not_kept(monkeypatch):
    def copy_onto_a_full_disk(source, target, **options):
        copy(source, target, **options)
        os.truncate(target, target.stat().st_size - 2000)

    copy = rasterio.shutil.copy
    monkeypatch.setattr(rasterio.shutil, "copy", copy_onto_a_full_disk)
    with pytest.raises(OSError, match="Is the disk full"):
        write_cog(
            Path("a.tif"), grid_of(600, 600), [Band("p")], np.random.default_rng(0).random((600, 600)), {}
        )
    assert not list(Path().iterdir())


def test_a_forecast_comes_with_a_stac_item_a_style_and_a_map():
    ingested(detections())
    (made,) = wfcast.predict(day(8), out="out")
    assert sorted(path.name for path in Path("out").iterdir()) == [
        f"fire_probability_{day(8)}.{end}" for end in ("geojson", "json", "kml", "png", "qml", "tif")
    ]
    assert cog_validate(made.path, strict=True, quiet=True)[0]
    assert np.isnan(band(made.path)[cell_of(made.path, -121.7, 39)])  # on the grid, outside the region

    item = pystac.Item.from_file(made.path.with_suffix(".json"))
    assert all(Path(asset.get_absolute_href()).is_file() for asset in item.assets.values())
    assert (
        str(item.common_metadata.start_datetime.date())
        == str(item.common_metadata.end_datetime.date())
        == day(8)
    )
    assert item.bbox[0] < -121.5 < -119.5 < item.bbox[2]
    assert item.ext.proj.shape == list(band(made.path).shape)

    # QGIS gives a value the first class whose limit it does not exceed.
    limits = [
        float(entry.get("value")) for entry in ElementTree.parse(made.path.with_suffix(".qml")).iter("item")
    ]
    values = np.array([0, 0.001, 0.0099, 0.01, 0.5, 1], np.float32)
    assert list(np.searchsorted(limits, values)) == list(PROBABILITY.classify(values)) == [0, 1, 1, 2, 5, 6]
