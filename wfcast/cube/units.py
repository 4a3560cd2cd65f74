"""Converting the units that files come in to the catalogue's."""

import re

from wfcast.cube.catalogue import Layer
from wfcast.errors import WfcastError

Conversion = tuple[float, float]  # scale, then offset
SAME: Conversion = (1, 0)

# By catalogue unit: spellings, without case or punctuation, and how each converts.
CONVERSIONS: dict[str, dict[str, Conversion]] = {
    "m": {
        "m meter meters metre metres": SAME,
        "ft foot feet ussurveyfoot ftus us-ft": (0.3048, 0),
        "km": (1000, 0),
    },
    "K": {
        "k kelvin degk degreesk degreek": SAME,
        "degc c celsius degreec degreesc degreecelsius degreescelsius": (1, 273.15),
        "degf f fahrenheit degreef degreesf degreefahrenheit degreesfahrenheit": (5 / 9, 273.15 - 32 * 5 / 9),
    },
    "m s-1": {
        "m/s ms-1 mps": SAME,
        "km/h kmh-1 kph": (1 / 3.6, 0),
        "mph mi/h": (0.44704, 0),
        "knots knot kt kn": (1852 / 3600, 0),
    },
    "mm": {
        "mm mm/day mm/d mmday-1 mmd-1 kgm-2 kg/m2": SAME,
        "m m/day": (1000, 0),
        "cm": (10, 0),
        "in inch inches": (25.4, 0),
        "kgm-2s-1 mm/s": (86_400, 0),
    },
    "kg kg-1": {"kg/kg kgkg-1 g/g 1": SAME, "g/kg gkg-1": (0.001, 0)},
    "%": {"% percent": SAME, "fraction 1": (100, 0)},
    "km-2": {"km-2 /km2 1/km2 people/km2 persons/km2": SAME, "mi-2 /mi2 people/mi2": (1 / 2.589988, 0)},
    "degree": {
        "degree degrees deg degreesclockwisefromnorth degreetrue degreestrue": SAME,
        "radian radians rad": (57.29577951308232, 0),
    },
}


COUNTS = "1 count counts"


def conversion(unit: str | None, layer: Layer) -> Conversion:
    """How values in `unit` become the layer's. Pure numbers and the user's own layers stay as they are."""
    known = CONVERSIONS.get(layer.unit)
    spelled = _spelled(unit or "")
    if known is None or not spelled or unit == layer.unit:
        return SAME
    for spellings, found in known.items():
        if spelled in spellings.split():
            return found
    raise WfcastError(f"{unit!r} is not a unit of {layer.name}. Give {unit_choices(layer)}.")


def unit_choices(layer: Layer) -> str:
    return "--unit " + " or ".join(spellings.split()[0] for spellings in CONVERSIONS[layer.unit])


def same_unit(one: str, other: str) -> bool:
    spellings = [COUNTS, *(spellings for known in CONVERSIONS.values() for spellings in known)]
    both = {_spelled(one), _spelled(other)}
    return len(both) == 1 or any(both <= set(alike.split()) for alike in spellings)


def _spelled(unit: str) -> str:
    plain = re.sub(r"[\s_^*°.]", "", unit.lower().replace("²", "2"))
    return re.sub(r"(above(mean)?sealevel|am?sl)$", "", plain)
