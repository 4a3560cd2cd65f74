"""Killed processes, full disks, two writers at once and absurd requests."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import wfcast
from tests.benchmark_files import made_up_tiles, write_ndws
from tests.builders import BOX, day, detections, ingested
from tests.test_layers import source
from wfcast.files import is_scratch, write_text
from wfcast.models.bundle import Bundle

if sys.platform != "linux":
    pytest.skip("these faults are made with Linux's limits and signals", allow_module_level=True)

from tests import faults

COMMANDS = {
    "ingest": ("ingest", "later.csv"),
    "layer": ("ingest", "height.nc", "--layer", "elevation"),
    "predict": ("predict", "--date", day(2), "--until", day(3)),
    "evaluate": ("evaluate",),
    "explain": ("explain",),
    "hotspots": ("hotspots", "--grid", "4km", "--count", "records"),
    "report": ("report",),
    "occurrence": (
        *("occurrence", "height.nc", "--numeric", "height", "--count", "records", "--grid", "1km"),
        *("--trees", 2, "--repeats", 1, "--folds", 2, "--block-size", "5km"),
    ),
    "train": ("train", "--data", "tiles", "--model", "logistic-regression", "--epochs", 1),
}


def contents():
    """A GeoPackage holds the time of its writing, a model how long it took, and the report random identifiers.

    Of those, only the size counts.
    """
    files = (path for path in Path("wfcast-data").rglob("*") if path.is_file() and not is_scratch(path))
    return {
        path: round(path.stat().st_size, -4)
        if path.suffix in (".gpkg", ".html") or path.stem in ("card", "checkpoint")
        else path.read_bytes()
        for path in files
        if path.name != ".lock"
    }


def prepare():
    shutil.rmtree("wfcast-data", ignore_errors=True)
    table = detections(days=5, centres=[(-120.9, 39.6)])
    table.to_csv("later.csv", index=False)
    source().to_netcdf("height.nc")
    write_ndws(Path("tiles"), {"train": made_up_tiles(2), "eval": made_up_tiles(1, seed=1)})
    ingested(table[table.acq_date < day(3)], region="-121.2,39.3,-120.5,39.9")
    wfcast.predict(day(2), precision="float32")
    return contents()


@pytest.mark.parametrize("name", COMMANDS)
def test_a_kill_or_a_full_disk_spoils_nothing_and_a_rerun_ends_as_a_clean_run(name):
    before = prepare()
    assert faults.run(*COMMANDS[name])[0] == 0
    clean = contents()
    prepare()
    rng = np.random.default_rng(len(name))
    for fault in (
        {"largest_file": 1500},
        {"largest_file": 300_000},
        {"kill_at": rng.integers(3)},
        {"kill_at": rng.integers(3, 30)},
    ):
        status, output = faults.run(*COMMANDS[name], **fault)
        assert "Traceback" not in output
        assert status != 0 or contents() == clean
        assert wfcast.info()["fires"]["modis"]["records"] > 0
        after = contents()
        assert before.keys() <= after.keys()
        assert all(content in (before.get(path), clean.get(path)) for path, content in after.items())
    assert faults.run(*COMMANDS[name])[0] == 0
    assert contents() == clean


def test_writers_at_once_all_land():
    parts = [detections(seed=seed) for seed in range(3)]
    for number, part in enumerate(parts):
        part.to_csv(f"{number}.csv", index=False)
    source().to_netcdf("height.nc")
    files = [(f"{number}.csv",) for number in range(3)] + [
        ("height.nc", "--layer", name) for name in ("elevation", "own")
    ]
    for commands in ([("ingest", *file, "--region", BOX) for file in files], [("predict",)] * 2):
        for process in [faults.start(*command) for command in commands]:
            process.join()
            assert process.exitcode == 0, process.output.read_text()
    held = wfcast.info()
    assert (held["fires"]["modis"]["records"], list(held["layers"])) == (
        len(pd.concat(parts)),
        ["elevation", "own"],
    )


@pytest.mark.parametrize(
    "command",
    [
        ("ingest", "fires.csv", "--region", "113,-44,154,-10", "--grid", "1m", "-w", "other"),
        ("ingest", "fires.csv", "--start", "1801-01-01", "--end", "2199-01-01"),
        ("hotspots", "--grid", "1m"),
        ("occurrence", "--grid", "1m"),
        ("predict", "--date", "1801-01-01", "--until", "2199-01-01"),
        ("evaluate", "--test", "1000:2000"),
    ],
)
def test_an_absurd_request_is_refused_with_its_limit_in_little_memory(command):
    ingested(detections(days=2))
    status, output = faults.run(*command, memory=4 * 2**30)
    assert status == 1
    assert "limit" in output or "1800 to 2200" in output


def test_what_a_killed_process_left_is_swept_up_after_a_day():
    old, recent = Path("out/.writing-old"), Path("out/.writing-recent")
    for folder in (old, recent):
        folder.mkdir(parents=True)
    os.utime(old, (0, 0))
    write_text(Path("out/note.txt"), "")
    assert (old.exists(), recent.exists()) == (False, True)


def test_a_study_that_is_killed_leaves_the_earlier_one_whole():
    prepare()
    command = [*map(str, COMMANDS["occurrence"])]
    assert faults.run(*command)[0] == 0
    earlier = contents()
    assert faults.run(*command, "--seed", 1, kill_at=40)[0] < 0
    assert contents() == earlier


def test_a_rerun_leaves_no_file_of_an_earlier_result(cli):
    ingested(detections(days=50), name="long.csv")
    for options in (["--emerging", "week", "--count", "records"], []):
        written = cli("hotspots", *options).stdout
    assert all(str(path) in written for path in Path("wfcast-data/hotspots").iterdir())
    (own := Path("wfcast-data/hotspots/emerging.png")).touch()
    cli("hotspots")
    assert own.exists()

    Path("towns.csv").write_text("name,lon,lat,zip\n1.10,-120.50,39.6,007")
    ranking = wfcast.predict(day(9), assets="towns.csv", out="maps")[0].files[-2]
    assert ",1.10,-120.50,39.6,007," in ranking.read_text(encoding="utf-8-sig")
    wfcast.predict(day(9), out="maps", tile=32)
    assert ranking.exists()
    wfcast.predict(day(9), lead=2, out="maps")
    assert not ranking.exists()


def test_publishing_restores_what_is_gone_and_never_goes_into_itself():
    prepare()
    published = wfcast.publish("wfcast-data/forecasts", "site")
    Path("site", published[0]).unlink()
    assert wfcast.publish("wfcast-data/forecasts", "site") == published[:1]
    with pytest.raises(wfcast.WfcastError, match="into itself"):
        wfcast.publish("site", "site/copy")


def test_training_again_keeps_the_earlier_model_and_resumes_on_no_other_data():
    prepare()
    settings = {"model": "logistic-regression", "data": "tiles", "epochs": 1}
    hashes = {wfcast.train(seed=seed, **settings).weights_sha256 for seed in (1, 0)}
    kept = [Bundle.open(listed["model"]) for listed in wfcast.list_models()["bundles"][1:]]
    assert {bundle.weights_sha256 for bundle in kept} == hashes
    assert len(hashes) == 2

    windier = [tile | {"vs": tile["vs"] + 1} for tile in made_up_tiles(2)]
    write_ndws(Path("tiles"), {"train": windier})
    with pytest.raises(wfcast.WfcastError, match="other values"):
        wfcast.train(resume=True, **settings)
    write_ndws(Path("tiles"), {"train": windier}, packed=True)
    with pytest.raises(wfcast.WfcastError, match="count twice"):
        wfcast.train(**settings)


def test_training_without_fire_or_with_a_wild_rate_stores_no_model():
    tiles = made_up_tiles(2)
    write_ndws(
        Path("tiles"), {"train": tiles, "eval": [tile | {"FireMask": 0 * tile["vs"]} for tile in tiles]}
    )
    with pytest.raises(wfcast.WfcastError, match="no sample with fire"):
        wfcast.train(model="autoencoder", data="tiles", epochs=1)
    write_ndws(Path("tiles"), {"eval": tiles})
    with pytest.raises(wfcast.WfcastError, match="diverged"):
        wfcast.train(model="autoencoder", data="tiles", epochs=2, learning_rate=1e9)
    assert not list(Path().rglob("card.json"))
