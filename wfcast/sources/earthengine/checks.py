"""Reading one small patch of every asset, through the code that `fetch` uses."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from affine import Affine
from odc.geo.geobox import GeoBox

from wfcast.cube.assets import SEA, Asset, Band, Form, Packing
from wfcast.cube.catalogue import CATALOGUE, DRIVERS
from wfcast.days import day_number, to_date, today
from wfcast.errors import WfcastError
from wfcast.sources.earthengine.client import Account
from wfcast.sources.earthengine.fires import PRODUCTS, FireRead, Product
from wfcast.sources.earthengine.listing import Step, forecast_steps, list_images, series_steps
from wfcast.sources.earthengine.pixels import Read

# The foothills near Chico, California, in the first days of the Park Fire: every asset has something there.
PATCH = GeoBox((64, 64), Affine(1000, 0, -2_187_000, 0, -1000, 2_219_000), "EPSG:5070")
SEA_PATCH = PATCH.translate_pix(-400, 0)
DAYS = range(day_number("2024-07-25"), day_number("2024-07-28"))
RECENT_DAYS = 60


def asset_checks(account: Account) -> Iterator[tuple[str, Callable[[], str]]]:
    """Each asset's name, and a function that describes what it holds or raises WfcastError."""
    for product in PRODUCTS:
        yield f"{product.id} (fires)", partial(_check_fires, account, product)
    bands: dict[Asset, dict[Band, None]] = defaultdict(dict)
    for layer in (*CATALOGUE.values(), *DRIVERS.values()):
        for origin in layer.origins:
            bands[origin.asset] |= dict.fromkeys(origin.bands)
    for asset, wanted in bands.items():
        yield asset.name, partial(_check_bands, account, asset, tuple(wanted))


def _check_fires(account: Account, product: Product) -> str:
    images = list_images([product.asset], DAYS)[product.id]
    if not images:
        raise WfcastError("It has no images of July 2024.")
    if not all(DAYS.start < image.version / 1e6 / 86_400 < today() + 1 for image in images):
        raise WfcastError("Its versions are not times of ingestion, so an unfinished day would go unnoticed.")
    read = FireRead(account, product, tuple(images), PATCH)
    records = read.records(pixels := read.pixels())
    if records.empty or len(pixels) > len(images) * (64_000 / product.metres) ** 2 / 2:
        raise WfcastError(f"{len(pixels):,} pixels of the patch have fire, which is not the Park Fire.")
    if product.frp and not 1 <= records.frp.median() <= 1000:
        raise WfcastError(
            f"The median fire has {records.frp.median():g} MW, so the scale of {product.frp} has changed."
        )
    return f"{len(records):,} detections on {len(pixels):,} pixels{_newest(product.asset)}"


def _check_bands(account: Account, asset: Asset, bands: tuple[Band, ...]) -> str:
    if asset.form == Form.FORECAST:
        steps = forecast_steps(asset, list_images([asset], range(today() - 2, today())), [today() - 1])
    elif asset.is_dated:
        steps = series_steps(asset, list_images([asset], range(DAYS.start - asset.days, DAYS.stop)))
    else:
        steps = [Step()]
    if not steps:
        raise WfcastError("It has no images of the days that are checked.")
    read = Read(account, asset, bands, (steps[-1],), SEA_PATCH if asset == SEA else PATCH)
    packed, ranges = read.download(), []
    for band in bands:
        values = read.plane(packed, 0, band)
        if np.isnan(values).all() or (asset.packing == Packing.BIT and values.all()):
            raise WfcastError(f"Its band {band.name} is masked all over the patch.")
        low, high = np.nanmin(values), np.nanmax(values)
        # A band that the server has already scaled would still be in range.
        if asset.packing == Packing.SCALED and band.valid[1] > 2000 and high <= 100:
            raise WfcastError(f"Its band {band.name} reaches only {high:g}, so its scale has changed.")
        ranges.append(f"{band.name} {low:.4g}..{high:.4g}")
    return ", ".join(ranges) + _newest(asset)


def _newest(asset: Asset) -> str:
    if not asset.is_dated:
        return ""
    listing = list_images([asset], range(today() - RECENT_DAYS, today() + 1))
    days = [image.day for images in listing.values() for image in images]
    return f"; newest {to_date(max(days))}" if days else f"; nothing new in {RECENT_DAYS} days"
