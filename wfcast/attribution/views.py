"""How each group of inputs is pictured: one plane, back in the units that an analyst knows."""

from dataclasses import dataclass, replace

import numpy as np

from wfcast.attribution.groups import FIRE_GROUPS, REACH, layer_group, recipe_grouping
from wfcast.cube.catalogue import layer_named
from wfcast.features.published import FIRE, PublishedRecipe
from wfcast.features.recipe import WIND_COMPONENTS, Recipe
from wfcast.geo.bearings import to_bearing

LONGEST_LABEL = 34


@dataclass(frozen=True)
class View:
    unit: str
    # NaN where there is nothing to show.
    values: np.ndarray
    is_fire: bool = False
    # Where the wind blows to, as components to the right and upwards.
    arrows: np.ndarray | None = None


def recipe_views(recipe: Recipe, planes: np.ndarray) -> dict[str, View]:
    named = dict(zip(recipe.channels, planes, strict=True))
    if isinstance(recipe, PublishedRecipe):
        return _published_views(recipe, named)
    return _fire_views(named) | _layer_views(recipe, named)


def _published_views(recipe: PublishedRecipe, planes: dict[str, np.ndarray]) -> dict[str, View]:
    grouping, views = recipe_grouping(recipe), {}
    for feature in sorted(recipe.features, key=lambda feature: "direction" not in feature.name):
        values = np.array([planes[name] for name in feature.channels]) * feature.spread + feature.mean
        if feature.name == FIRE:
            unit = "hour UTC" if feature.encoding == "hour" else "fire"
            view = View(unit, np.where(values[0] > 0.5, values[0], np.nan), is_fire=True)
        elif feature.encoding == "classes":
            view = View("class", values.argmax(axis=0) + 1.0)
        else:
            unit = f"sine of {feature.key}" if feature.encoding == "sine" else _with_unit(feature.name)
            view = View(unit, values[0] / feature.scale)
        views[str(grouping[feature.channels[0]])] = view
    return views


def _with_unit(name: str) -> str:
    layer = layer_named(name)
    if layer.unit not in ("1", "unknown"):
        return f"{name.replace('_', ' ')}, {layer.unit}"
    return layer.description if len(layer.description) <= LONGEST_LABEL else name.upper()


def _fire_views(planes: dict[str, np.ndarray]) -> dict[str, View]:
    """These undo the scaling of `wfcast.features.fire`."""
    power = np.max([plane for name, plane in planes.items() if name.startswith("frp_")], axis=0)
    days = planes["fire_2"] + planes["fire_3"] + planes["fire_4"] + np.expm1(planes["fire_5_7"])
    shown = [
        ("detections", np.expm1(planes["count_1"])),
        ("days with fire", days),
        ("days with fire", np.expm1(planes["fire_8_30"])),
        ("peak power in the week, MW", np.expm1(3 * power)),
        ("last seen yesterday, hour UTC", (planes["last_seen_1"] - 0.1) * 24),
        ("share that burns on the next day", planes["survival_7"] / 4),
        ("fire in the last 7 days", planes["recent_fire"]),
    ]
    return {
        group: View(unit, np.where(values > 0, values, np.nan), is_fire=True)
        for group, (unit, values) in zip([*FIRE_GROUPS, REACH], shown, strict=True)
    }


def _layer_views(recipe: Recipe, planes: dict[str, np.ndarray]) -> dict[str, View]:
    """Each group's first layer that is an amount, with arrows for wind."""
    views: dict[str, View] = {}
    values = {}
    for layer in sorted(recipe.layers, key=lambda layer: layer_named(layer.name).is_direction):
        *parts, known = (planes[channel] for channel in layer.channels)
        entry = layer_named(layer.name)
        values[layer.name] = np.where(known > 0, np.array(parts) * layer.spread + layer.mean, np.nan)
        if entry.is_direction:
            view = View(f"{entry.name}, degrees from map north", to_bearing(*values[layer.name]))
        else:
            view = View(_with_unit(layer.name), values[layer.name][0])
        views.setdefault(layer_group(layer.name), view)
    wind = layer_group("wind_speed")
    if WIND_COMPONENTS[0] in values:
        arrows = np.concatenate([values[name] for name in WIND_COMPONENTS])
        views[wind] = View("wind speed, m s-1", np.hypot(*arrows), arrows=arrows)
    elif "wind_direction" in values:
        views[wind] = replace(views[wind], arrows=-values["wind_direction"])
    return views
