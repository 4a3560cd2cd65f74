import json
import subprocess
import sys
from pathlib import Path

import pytest
import rasterio
from PIL import Image

import wfcast
from tests.builders import BOX, day, detections, ingested
from wfcast.cli import COMMANDS


def modules_after(*arguments):
    script = "import sys; from wfcast.cli import main; main(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script, *arguments], text=True).split())


def test_help_imports_nothing_heavy():
    assert not modules_after("--help") & {"torch", "xarray", "geopandas", "ee", "numpy"}


def test_a_forecast_imports_only_what_it_needs():
    ingested(detections())
    assert not modules_after("predict") & {"xarray", "geopandas", "pandas", "matplotlib", "ee"}


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help_and_a_function(cli, command):
    assert "Usage:" in cli(command, "--help").stdout
    assert callable(getattr(wfcast, {"models": "list_models"}.get(command, command)))


def test_the_script_gives_one_message_and_a_failing_status():
    ended = subprocess.run([sys.executable, "-m", "wfcast", "info"], capture_output=True, text=True)
    assert (ended.returncode, ended.stdout, ended.stderr.count("\n")) == (1, "", 1)
    assert "wfcast ingest" in ended.stderr


def test_results_go_to_stdout_and_warnings_to_stderr(cli):
    ingested(detections())
    result = cli("predict", "--date", day(8), "--until", day(9))
    assert all(Path(line).is_file() for line in result.stdout.splitlines()[1:])
    assert "No forecast" in result.stderr
    assert "No forecast" not in result.stdout


def test_settings_come_from_flag_then_environment_then_file(cli, monkeypatch):
    detections().to_csv("fires.csv", index=False)
    Path("wfcast.toml").write_text(f'workspace = "from-file"\nregion = [{BOX}]\n[info]\njson = true\n')
    cli("ingest", "fires.csv")
    assert json.loads(cli("info").stdout)["region"] == BOX
    monkeypatch.setenv("WFCAST_WORKSPACE", "from-environment")
    assert "from-environment" in cli("info", fails=True).stderr
    assert "from-flag" in cli("info", "-w", "from-flag", fails=True).stderr


@pytest.mark.parametrize("text", ["regoin = 'CA'", "[info]\nlead = 2", "region = CA"])
def test_a_mistake_in_the_settings_file_is_named(cli, text):
    Path("wfcast.toml").write_text(text)
    assert "wfcast.toml" in cli("info", fails=True).stderr


def test_the_demo_is_marked_repeatable_and_ends_with_a_picture(cli):
    printed = cli("demo").stdout.splitlines()
    assert "SIMULATED" in printed[0]
    assert Image.open(printed[-1]).width > 800
    cog = next(Path(line) for line in printed if "fire_probability" in line and line.endswith(".tif"))
    with rasterio.open(cog) as raster:
        assert raster.tags()["simulated"] == "True"
    assert (
        next(path for path in wfcast.demo("again") if path.name == cog.name).read_bytes() == cog.read_bytes()
    )

    detections().to_csv("fires.csv", index=False)
    simulated = next(Path("again").glob("simulated-*"))
    assert "simulated data" in cli("ingest", "fires.csv", "-w", simulated, fails=True).stderr
