"""What the tests of fetching share."""

from contextlib import ExitStack

import numpy as np
import pytest

from tests.loopback.server import Server
from tests.loopback.world import World, random_fires
from wfcast.cube.detections import FireHistory
from wfcast.cube.layers import LayerStore
from wfcast.cube.sensors import SATELLITES
from wfcast.cube.workspace import Workspace
from wfcast.days import day_number
from wfcast.geo.cells import cell_centres
from wfcast.geo.shapes import LONLAT, transformer
from wfcast.sources import network

BOX = (-121.8, 39.3, -120.8, 40.1)
AUGUST = day_number("2020-08-01")


def world_of(days, box=BOX, **settings):
    return World(set(days), random_fires(days, box), **settings)


@pytest.fixture
def serve(tmp_path_factory, monkeypatch):
    """Start a server for a world, and point this process and its children at it."""
    monkeypatch.setattr(network, "FIRST_PAUSE_SECONDS", 0.001)
    servers = []
    with ExitStack() as stack:

        def start(world, **settings):
            servers.append(stack.enter_context(Server(world, **settings)))
            for name, value in servers[-1].environment(tmp_path_factory.mktemp("home")).items():
                monkeypatch.setenv(name, value)
            return servers[-1]

        yield start
    assert all(path.startswith("/") for server in servers for _, path, *_ in server.log), (
        "a real host was asked"
    )


def layer(name, day, workspace=None):
    """A stored layer on the workspace's grid, and each cell's longitude and latitude."""
    opened = Workspace.open(workspace)
    lon, lat = transformer(str(opened.grid.crs), LONLAT).transform(*cell_centres(opened.grid))
    return LayerStore.of(opened).latest(name, day, opened.grid), lon, lat


def contents(workspace, days):
    """All that a workspace knows of these days, whatever the order in which it came."""
    opened = Workspace.open(workspace)
    layers, fires = LayerStore.of(opened), opened.fires()
    coarse = opened.grid.zoom_out(4)
    return {
        "records": fires.records().to_pandas().drop(columns="perimeter").to_csv(),
        **{name: fires.coverage.of(name).satellite_counts(days, opened.grid) for name in ("modis", "viirs")},
        "spans": sorted(
            {(s.satellite, s.source, s.status, day) for s in fires.coverage.spans for day in s.days}
        ),
        **{name: np.array([layers.latest(name, day, coarse) for day in days]) for name in layers.names},
    }


def fire_cells(workspace, sensor, days, satellite=None):
    """Each (day, row, column) that has fire."""
    opened = Workspace.open(workspace)
    seen = FireHistory.read(opened.fires(), sensor, opened.grid).detections.on(opened.grid)
    seen = seen[np.isin(seen.day, list(days))]
    seen = seen[seen.satellite == SATELLITES.index(satellite)] if satellite else seen
    return set(zip(seen.day, *seen.cells(opened.grid), strict=True))
