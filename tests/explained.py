"""Models, workspaces and an independent view of a forecast, for the tests of `explain`."""

import numpy as np
import rasterio
import torch

from wfcast.days import day_number
from wfcast.features.published import PublishedRecipe
from wfcast.features.recipe import LayerInput, Recipe, build_inputs
from wfcast.forecast.card import SpreadCard
from wfcast.forecast.inference import Model
from wfcast.forecast.planning import make_plan
from wfcast.geo.cells import cells_inside
from wfcast.models.bundle import Bundle, save_bundle
from wfcast.models.forecaster import RECENT_FIRE, calibrate, within_reach
from wfcast.sources.simulation import simulate

DATE = "2024-06-12"
DAY = day_number(DATE)
LAYERS = (
    LayerInput("elevation", 900, 450, 0),
    LayerInput("tree_cover", 60, 25, 0),
    LayerInput("wind_speed", 4, 1, 2),
    LayerInput("wind_direction", 0, 1, 2),
)


def island(folder):
    return simulate(folder / "island", seed=3, days=12)


def store(path, architecture="spread-net", layers=(), seed=0, change=None, benchmark=None, **settings):
    """A model with random weights, lively enough to react to every input, and a calibrator that bends."""
    if architecture == "spread-net":
        settings = {"widths": (8, 8, 8)}
    card = SpreadCard.for_recipe(
        PublishedRecipe.of(benchmark, layers) if benchmark else Recipe(tuple(layers)),
        name=path.name,
        architecture=architecture,
        settings=settings,
        leads=2,
        cell_metres=1000.0,
        sensors=["modis", "viirs"],
    )
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(seed)
        forecaster = card.build()
        if architecture == "spread-net":
            for layer in forecaster.modules():
                if isinstance(layer, torch.nn.Conv2d):
                    torch.nn.init.kaiming_normal_(layer.weight)
        forecaster.calibration.uniform_(-0.3, 0.3)
        if change:
            change(forecaster, card)
    return save_bundle(path, forecaster, card).path


def plan_for(workspace, *bundles, lead=1):
    models = [Model(Bundle.open(bundle), "cpu") for bundle in bundles]
    return make_plan(workspace, models, range(DAY, DAY + 1), lead, None, True)


def bands(result):
    path = next(file for file in result["files"] if file.endswith(".tif"))
    with rasterio.open(path) as raster:
        return dict(zip(raster.descriptions, raster.read(), strict=True))


class WholeRaster:
    """The forecast as one call on one raster, with no tiles: what a user would hand to Captum."""

    def __init__(self, plan, cells, chosen=None):
        grid, model = plan.workspace.grid[cells], plan.models[0]
        self.forecaster, self.channels = model.forecaster, model.card.channels
        self.inputs = torch.from_numpy(build_inputs(model.card.recipe, plan.evidence, DAY, grid))[None]
        counted = cells_inside(plan.workspace.forecast_area, grid)
        self.counted = torch.from_numpy(counted if chosen is None else counted & chosen[cells])
        self.near = within_reach(self.inputs[0, RECENT_FIRE] > 0, self.forecaster.reach)
        looking = [name in ("viirs", "extra_satellites") or "known" in name for name in self.channels]
        self.baseline = self.inputs * torch.tensor(looking)[:, None, None]

    def __call__(self, inputs):
        """Expected burning cells, with the day's reach mask held as it is."""
        logits = calibrate(
            self.forecaster.logits(inputs)[:, 0], inputs[:, 2], self.forecaster.calibration[1, 0]
        )
        probability = torch.where(self.near, logits.sigmoid(), self.forecaster.background[1, 0])
        return probability[:, self.counted].double().sum(dim=1)

    def planes(self, *names):
        return np.array([self.channels.index(name) for name in names])
