"""Reading a little from each open service, through the code that `fetch` uses."""

from collections.abc import Callable, Iterator
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np

from wfcast.cube.assets import DROUGHT, GRIDMET, Band
from wfcast.cube.catalogue import CATALOGUE
from wfcast.days import to_date, today
from wfcast.errors import WfcastError
from wfcast.sources.open import firms, gridmet, indices
from wfcast.sources.open.outlines import COUNTRIES, outlines
from wfcast.sources.open.planning import KEY_PAGE, map_key
from wfcast.sources.open.services import download

PATCH = (-122.0, 39.7, -121.5, 40.2)


def service_checks() -> Iterator[tuple[str, Callable[[], str]]]:
    """Each service's name, and a function that describes what it holds or raises WfcastError."""
    for stream in firms.STREAMS:
        if stream.feed:
            yield f"{stream.name} feed", partial(_check_feed, stream)
    yield "FIRMS API", _check_key
    for origin in (origin for layer in CATALOGUE.values() for origin in layer.origins):
        if origin.asset in (GRIDMET, DROUGHT):
            yield f"gridMET {origin.bands[0].name}", partial(_check_gridmet, origin.bands[0])
    yield (
        "NOAA climate indices",
        lambda: f"nao reaches {indices.last_year('nao', download(indices.index_url('nao')))}",
    )
    yield "Natural Earth", lambda: f"{len(outlines(COUNTRIES))} countries"


def _check_feed(stream: firms.Stream) -> str:
    records = firms.read_detections(download(firms.feed_url(stream, next(iter(firms.FEEDS)))), stream)
    if records.empty:
        raise WfcastError("It is empty: the satellite is out, or has ended.")
    return f"{len(records):,} detections in the United States; newest {to_date(records.day.max())}"


def _check_key() -> str:
    if not map_key():
        return f"not used; for more than the last week of this year, set FIRMS_MAP_KEY: {KEY_PAGE}"
    return f"the key opens {len(firms.availability(map_key()))} products"


def _check_gridmet(band: Band) -> str:
    content = download(
        gridmet.subset_url(band.name, PATCH, range(today() - 2 * gridmet.ARRIVING_DAYS, today()))
    )
    with TemporaryDirectory() as folder:
        raster, days = gridmet.open_subset(content, folder)
        values = raster.read(len(days) - 1)
    low, high = np.fmin.reduce(values, None), np.fmax.reduce(values, None)
    if not band.valid[0] <= low <= high <= band.valid[1]:
        raise WfcastError(f"It holds {low:g}..{high:g}, outside {band.valid[0]:g}..{band.valid[1]:g}.")
    return f"{low:.4g}..{high:.4g}; newest {to_date(days[-1])}"
