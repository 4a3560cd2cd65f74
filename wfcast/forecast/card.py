"""The card of a next-day model: what rebuilds its network and its inputs."""

from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any

from wfcast.errors import WfcastError
from wfcast.features.published import BENCHMARKS, WITHHELD, Feature, PublishedRecipe
from wfcast.features.recipe import LayerInput, Recipe
from wfcast.models.bundle import NEXT_DAY, Card
from wfcast.models.forecaster import Forecaster

# In cells. Fire beyond it is treated as a new ignition and not as spread.
REACH = 16


@dataclass(kw_only=True)
class SpreadCard(Card):
    kind: str = NEXT_DAY
    # Keyword arguments of the architecture.
    settings: dict[str, Any] = field(default_factory=dict)
    leads: int
    reach: int = REACH
    cell_metres: float
    sensors: list[str]
    # The input recipe: every channel by name, and how raster layers are normalised and lagged.
    channels: list[str]
    layers: list[dict[str, Any]]
    # The public benchmark whose inputs it takes, if any. `layers` then describes each of them.
    benchmark: str | None = None
    # By sensor and forecast, the probability that gave the best F1 in calibration at each lead.
    thresholds: dict[str, dict[str, list[float]]] = field(default_factory=dict)

    @classmethod
    def for_recipe(cls, recipe: Recipe, **fields: Any) -> "SpreadCard":
        names = ", ".join(layer.name for layer in recipe.layers)
        knows = f"Fire history and {names}." if names else "Fire history only: no weather, terrain or fuel."
        inputs = recipe.layers
        if isinstance(recipe, PublishedRecipe):
            inputs, fields["benchmark"] = recipe.features, recipe.benchmark
            fire = " and one day of fire" if recipe.fire else ""
            knows = f"{len(recipe.layers)} layers{fire}, as in {recipe.benchmark}."
        return cls(channels=list(recipe.channels), layers=list(map(asdict, inputs)), knows=knows, **fields)

    @property
    def recipe(self) -> Recipe:
        recipe: Recipe | None = None
        with suppress(TypeError):  # of fields that no input has
            if self.benchmark in BENCHMARKS:
                recipe = PublishedRecipe.of(self.benchmark, [Feature(**layer) for layer in self.layers])
            else:
                recipe = Recipe(tuple(LayerInput(**layer) for layer in self.layers))
        if recipe is None or list(recipe.channels) != self.channels:
            raise WfcastError(
                f"The model {self.name} lists inputs that its recipe does not give. Restore its card."
            )
        return recipe

    def build(self) -> Forecaster:
        withheld = len(WITHHELD) if self.benchmark else 0
        try:
            return Forecaster(
                self.architecture, len(self.channels), self.leads, self.reach, withheld, **self.settings
            )
        except TypeError as error:
            raise WfcastError(f"The card of {self.name} has wrong settings ({error}). Restore it.") from None
