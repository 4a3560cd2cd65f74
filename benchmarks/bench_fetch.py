"""Fetching 30 days of California from the tests' Earth Engine server, beside Xee.

The server takes at least 0.4 s over each request, and all answers share a line of 200 Mbit/s. It runs on the same
machine, so its own work counts against both. Both are whole processes. Xee has its default chunks and is handed
the very images that wfcast chose, on the grids that wfcast keeps them on: 4 km for gridMET, 1 km for NDVI, terrain
and fire. It reads only each fire product's marker and FRP, stores nothing and skips the forecast weather.
The last rows show wfcast's memory for more days, and the fetch behind `hotspots`, on a server without delays.
"""

import json
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path

from benchmarks.measure import WFCAST, Cost, Row, process
from tests.loopback import expressions
from tests.loopback.server import PROJECT, Server
from tests.loopback.world import World, random_fires
from wfcast.cube.layers import storage_grid
from wfcast.days import to_date, today
from wfcast.geo.grids import region_grid
from wfcast.geo.regions import resolve_region

LATENCY, BYTES_A_SECOND = 0.4, 25e6
PEER = Path(__file__).parent / "peers" / "xee_fetch.py"
# By collection: its bands, its pixel in metres, and how long before today its first and last wanted images start.
PEER_LAYERS = {
    "NASA/LANCE/NOAA20_VIIRS/C2": (["Bright_ti4", "frp"], 375, 30, 1),
    "MODIS/061/MOD14A1": (["FireMask", "MaxFRP"], 927, 30, 8),
    "MODIS/061/MYD14A1": (["FireMask", "MaxFRP"], 927, 30, 8),
    "NASA/VIIRS/002/VJ214A1": (["FireMask"], 927, 30, 4),
    "FIRMS": (["T21"], 927, 7, 1),
    "IDAHO_EPSCOR/GRIDMET": (["vs", "th", "tmmn", "tmmx", "sph", "pr", "erc"], 4638, 30, 1),
    "GRIDMET/DROUGHT": (["pdsi"], 4638, 38, 5),
    "MODIS/061/MOD13A2": (["NDVI"], 1000, 60, 16),
    "MODIS/061/MYD13A2": (["NDVI"], 1000, 60, 16),
}


def rows(scratch: Path) -> Iterator[Row]:
    days = set(range(today() - 370, today()))
    world = World(
        days, random_fires(days, (-123, 35, -118, 41), satellites=("Terra", "Aqua", "NOAA-20"), sites=40)
    )
    # A child's peak memory starts from its parent's, and the server makes this process large.
    launcher = ProcessPoolExecutor(1, get_context("spawn"))
    with launcher, Server(world, LATENCY, BYTES_A_SECOND) as server:
        environment = server.environment(scratch)

        def measured(*command: object) -> tuple[Cost, str]:
            server.log.clear()
            cost = launcher.submit(process, *command, repeats=1, env=environment).result()
            return cost, f"{len(server.log)} requests, {sum(size for *_, size in server.log) / 1e6:,.1f} MB"

        def fetch(workspace: str, *options: object) -> tuple[Cost, str]:
            return measured(WFCAST, "fetch", "--region", "CA", "-w", scratch / workspace, *options)

        ours, traffic = fetch("month")
        if find_spec("xee"):
            expressions.FUNCTIONS |= xee_functions()
            theirs, their_traffic = measured(sys.executable, PEER, peer_jobs(server, scratch), PROJECT)
            yield Row(f"Fetch 30 days of California ({traffic})", ours, f"Xee ({their_traffic})", theirs)
        else:
            print("Skipping Xee: pip install xee", file=sys.stderr)
            yield Row(f"Fetch 30 days of California ({traffic})", ours)
        cost, traffic = fetch("month")
        yield Row(f"The same again ({traffic})", cost)

        server.latency, server.bytes_a_second = 0, float("inf")
        weather = "temperature_min,temperature_max,humidity,precipitation,erc,wind_speed"
        for count in (90, 360):
            start = to_date(today() - count)
            cost, traffic = fetch(f"days-{count}", "--layers", weather, "--sensor", "viirs", "--start", start)
            yield Row(f"Fetch {count} days of weather and VIIRS ({traffic})", cost)
        cost, traffic = fetch("fires", "--layers", "fires", "--sensor", "viirs", "--start", start)
        yield Row(f"Fetch 360 days of VIIRS alone, 14,400 detections ({traffic})", cost)


def peer_jobs(server: Server, scratch: Path) -> Path:
    grid = region_grid(resolve_region("CA"), 1000)

    def job(images: list[str], bands: list[str], metres: float) -> dict:
        cells = storage_grid(grid, 2 * metres)
        layout = {"crs": str(cells.crs), "transform": cells.affine[:6], "shape": cells.shape.xy}
        return {"images": images, "bands": bands, **layout}

    people = "CIESIN/GPWv411/GPW_Population_Density"
    server.assets[f"{people}/2020"] = server.assets[people][0]
    jobs = [
        job(["USGS/SRTMGL1_003"], ["elevation"], 30),
        job([f"{people}/2020"], ["population_density"], 928),
    ]
    for name, (bands, metres, oldest, newest) in PEER_LAYERS.items():
        ages = {
            image.properties["system:id"]: today() - image.properties["system:time_start"] // 86_400_000
            for image in server.assets[name]
        }
        jobs.append(job([image for image, age in ages.items() if newest <= age <= oldest], bands, metres))
    (scratch / "jobs.json").write_text(json.dumps(jobs))
    return scratch / "jobs.json"


def xee_functions() -> dict:
    """What Xee's expressions use besides wfcast's."""

    def iterate(collection: list, function: object, first: object) -> object:
        for item in collection:
            first = function(item, first)
        return first

    return {
        "Collection.size": lambda collection: len(collection),
        "Collection.first": lambda collection: collection[0],
        "Collection.toList": lambda collection, count, offset=0: collection[offset : offset + count],
        "Collection.iterate": iterate,
        "Collection.reduceColumns": lambda collection, reducer, selectors: {
            "list": [[image.properties.get(key) for image in collection] for key in selectors]
        },
        "Element.toDictionary": lambda element: {},
        "Reducer.repeat": lambda reducer, count: reducer,
        "List.slice": lambda list, start, end=None, step=None: list[start:end:step],
        "Image.bandNames": lambda image: list(image.bands),
        "Image.mask": lambda image, mask: image,
    }
