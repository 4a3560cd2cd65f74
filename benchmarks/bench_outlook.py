"""A global outlook with the `paper` preset, a regional one, and the memory that training needs.

The global cube is simulated: 0.25°, 8-day, ten drivers and ten indices, with fire wherever FireCCI has ever recorded
any. The weights are random, which changes no cost. The peer is the published network from torch's stock layers, looped
over the 162 patches in float32. It is timed on 27 of them and scaled, and pays nothing for reading or writing.
wfcast's patches overlap, and it skips those that hold no cell within reach of any fire.

Training runs for a few steps on two simulated 1° cubes that differ only in their years, so its time is mostly reading.
"""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import dask.array
import numpy as np
import xarray as xr

import wfcast
from benchmarks.measure import DATA, WFCAST, Cost, Row, call, process
from benchmarks.peers import televit_loop
from wfcast.models.bundle import Bundle, save_bundle
from wfcast.outlook import request
from wfcast.outlook.card import Variable
from wfcast.outlook.climatology import Climatology
from wfcast.outlook.design import Design, new_card
from wfcast.outlook.inference import Model, Scene, stored_parts
from wfcast.outlook.planes import stage_fire
from wfcast.outlook.recipe import PAPER_DRIVERS, PAPER_INDICES
from wfcast.outlook.sources import Locations, Sources, open_for
from wfcast.periods import EIGHT_DAY, Calendar

FIRE_CCI = DATA / "seasonal/firecci_global_2p5deg_monthly/burned_area_2001_2020.nc"
COLOMBIA = DATA / "seasonal/colombia_firms_8day/fire_count_025deg_8day_2001_2022.nc"
PATCHES, TIMED_PATCHES = 162, 27
AXES = ("time", "latitude", "longitude")


def simulate(
    path: Path, years: int, degrees: float, drivers: tuple[str, ...], last_periods: int | None = None
) -> Path:
    """Drivers fill only the `last_periods`, if given: a forecast reads no others."""
    times = Calendar(EIGHT_DAY).starts(np.arange(31 * 46, (31 + years) * 46)).astype("M8[D]").astype("M8[s]")
    lat, lon = np.arange(90 - degrees / 2, -90, -degrees), np.arange(degrees / 2 - 180, 180, degrees)
    burns = (
        xr.load_dataset(FIRE_CCI).burned_area.max("time").sel(lat=lat, lon=lon, method="nearest").to_numpy()
        > 0
    )
    shape = (len(times), *burns.shape)
    noise = dask.array.random.default_rng(0).random(shape, "f4", chunks=(max(2**20 // burns.size, 1), -1, -1))
    cube = xr.Dataset(
        {"fire_count": (AXES, ((noise < 0.1) & burns).astype("f4")), **dict.fromkeys(drivers, (AXES, noise))},
        {"time": times, "latitude": lat, "longitude": lon},
        {"simulated": 1},
    ).assign({f"oci_{name}": ("time", np.sin(np.arange(len(times)))) for name in PAPER_INDICES})
    cube.to_zarr(path, compute=False, consolidated=False)
    for names, periods in (
        (["fire_count"], slice(None)),
        (list(drivers), slice(len(times) - (last_periods or len(times)), None)),
    ):
        part = cube[names].isel(time=periods).drop_vars(AXES)
        part.to_zarr(path, region={"time": periods}, consolidated=False)
    return path


def paper_model(cube: Path, folder: Path) -> Bundle:
    sources, drivers = Sources.open(cube, None, None), [Variable(name) for name in PAPER_DRIVERS]
    indices, periods = [Variable(name) for name in PAPER_INDICES], sources.cube.numbers[:46]
    roles = {"fire": [Variable("fire_count")], "drivers": drivers, "global": drivers, "indices": indices}
    card = new_card("paper", Design.of("televit", "paper", None, [1]), sources, roles)
    fire = stage_fire(sources.cube, "fire_count", periods, cube.parent)
    climatology = Climatology.of(fire, periods.tolist(), sources.cube.calendar, 1.0)
    card.climatology_rows, card.training = [len(climatology.table)], {"period": "2001-01-01..2001-12-31"}
    return save_bundle(folder, stored_parts(card.build(), [climatology]), card)


def training_rows(scratch: Path) -> Iterator[Row]:
    drivers = PAPER_DRIVERS[-3:]
    for years in (4, 21):
        cube = simulate(scratch / f"{years}.zarr", years, 1, drivers)
        cost = process(
            WFCAST,
            "train",
            "--model",
            "televit",
            "--data",
            cube,
            "--lead",
            1,
            "--minutes",
            0.01,
            "--out",
            scratch / "m",
            repeats=1,
        )
        yield Row(
            f"Outlook training on a {xr.open_zarr(cube, consolidated=False).nbytes / 1e9:.2f} GB cube, CLI",
            cost,
        )


def global_rows(scratch: Path) -> Iterator[Row]:
    bundle = paper_model(simulate(scratch / "globe.zarr", 4, 0.25, PAPER_DRIVERS, 3), scratch / "paper")
    whole = process(WFCAST, "predict", "--model", bundle.path, "--out", scratch, repeats=1)
    theirs = Cost(call(televit_loop.loop(TIMED_PATCHES), repeats=1).seconds * PATCHES / TIMED_PATCHES)
    job, peer = "Global 0.25° outlook, paper preset", f"float32 loop over {PATCHES} patches"
    start = process(sys.executable, televit_loop.__file__, repeats=1).seconds
    yield Row(f"{job}, CLI, files to files", whole, f"{peer}, and its start", Cost(start + theirs.seconds))
    for precision in (None, "float32"):
        model, sources = Model.load(bundle, "cpu", precision), open_for(bundle, Locations())
        outlooks = request.choose_outlooks(model, sources, None, None)
        scene = Scene.of(request.stage(model, sources, outlooks, scratch), outlooks[0])
        cost = call(partial(model.probability, scene), repeats=1, warm_up=False)
        yield Row(
            f"{job}, network only ({len(scene.patches)} patches, {model.precision})", cost, peer, theirs
        )


def regional_rows(scratch: Path) -> Iterator[Row]:
    model, briefly = scratch / "colombia", ("--train", "2016:2018", "--lead", 1, "--minutes", 0.01)
    process(WFCAST, "train", "--model", "televit", "--data", COLOMBIA, *briefly, "--out", model, repeats=1)
    yield Row(
        "Colombia outlook, CLI", process(WFCAST, "predict", "--model", model, "--out", scratch, repeats=1)
    )
    yield Row("Colombia outlook, API", call(partial(wfcast.predict, model=model, out=scratch)))


def rows(scratch: Path) -> Iterator[Row]:
    if not FIRE_CCI.exists():
        print(f"Skipped: there is no {FIRE_CCI}. Set WFCAST_TEST_DATA.")
        return
    # The largest last: a child's peak memory starts from this process's.
    for part in (training_rows, regional_rows, global_rows):
        yield from part(scratch)
