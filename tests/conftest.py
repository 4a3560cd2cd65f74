import os
from pathlib import Path

import pytest
from click.testing import CliRunner

from wfcast.cli import main

DATA = Path(os.environ.get("WFCAST_TEST_DATA", Path(__file__).parents[2] / "shared/data")).resolve()


@pytest.fixture(scope="session")
def data():
    """The folder of real data."""
    if not DATA.is_dir():
        pytest.skip(f"no real data at {DATA}; set WFCAST_TEST_DATA")
    return DATA


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    """Each test runs in an empty folder, so the default workspace is its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("WFCAST_WORKSPACE", raising=False)


@pytest.fixture(scope="session")
def cli():
    """Run a command in this process, and check how it ends: cleanly, or with a message and no traceback."""

    def run(*arguments, fails=False):
        result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
        assert (result.exit_code != 0) == fails, result.output
        return result

    return run
