"""A model's input channels, gathered into groups that an analyst can name."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from wfcast.cube.catalogue import layer_named
from wfcast.features.recipe import Recipe

YESTERDAY, OLDER = "Yesterday's fire", "Older fire (2-7 days ago)"
# What the step at the edge of the reach mask adds, before any input says what the fire is like.
REACH = "Being within reach of fire"

# Channels that match nothing say who looked and when. They cause no fire, and keep their true values.
FIRE_GROUPS = {
    YESTERDAY: r"(fire|count|right|down|footprint)_1",
    OLDER: r"fire_(2|3|4|5_7)|count_2",
    "Ground burned 8-30 days ago": r"fire_8_30",
    "Fire intensity": r".*frp_.*",
    "Burning late or at night": r"last_seen_.*|night_count_.*",
    "Behaviour of nearby fires": r"(survival|trend|activity)_.*",
}
LAYER_GROUPS = {
    "Wind": r"wind_(speed|direction|u|v)",
    "Temperature": r"temperature_(min|max)",
    "Humidity": r"humidity",
    "Rain": r"precipitation",
    "Drought": r"drought",
    "Fuel dryness": r"erc",
    "Vegetation": r"ndvi|evi2|tree_cover",
    "Land cover": r"cover_.*|land_cover",
    "Terrain": r"elevation|slope|aspect",
    "People": r"population|distance_to_(settlement|road|railway)",
    "Surface reflectance": r"viirs_(m11|i1|i2)",
    "Forecast wind": r"forecast_wind_(speed|direction|u|v)",
    "Forecast weather": r"forecast_(precipitation|temperature|humidity)",
}

# Each channel's group in the model's order; None for one that is never changed.
Grouping = dict[str, str | None]


def recipe_grouping(recipe: Recipe) -> Grouping:
    grouping = {channel: _matching(FIRE_GROUPS, channel) for channel in recipe.channels}
    for layer in recipe.layers:
        group = layer_group(layer.name)
        grouping |= {name: None if name == f"{layer.name}_known" else group for name in layer.channels}
    return grouping


def membership(grouping: Grouping, groups: Sequence[str]) -> np.ndarray:
    """1 where a channel belongs to a group, as (group, channel)."""
    return np.array([[owner == group for owner in grouping.values()] for group in groups], np.float32)


def layer_group(name: str) -> str:
    """A layer of the user's own is a group by itself."""
    return _matching(LAYER_GROUPS, name) or layer_named(name).description


def group_names(groupings: Iterable[Grouping]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(group for grouping in groupings for group in grouping.values() if group))


def _matching(groups: dict[str, str], name: str) -> str | None:
    return next((group for group, pattern in groups.items() if re.fullmatch(pattern, name)), None)
