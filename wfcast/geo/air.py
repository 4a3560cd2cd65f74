"""The air's moisture and pressure. Temperatures are in kelvin and pressures in pascals."""

import numpy as np

FREEZING = 273.15
# The molar mass of water over that of dry air.
MASS_RATIO = 0.622


def saturation_pressure(kelvin: np.ndarray) -> np.ndarray:
    """By Bolton's (1980) formula. At the dew point, it is the pressure of the air's vapour."""
    return 611.2 * np.exp(17.67 * (kelvin - FREEZING) / (kelvin - 29.65))


def specific_humidity(vapour: np.ndarray, pressure: np.ndarray) -> np.ndarray:
    return MASS_RATIO * vapour / (pressure - (1 - MASS_RATIO) * vapour)


def vapour_pressure(humidity: np.ndarray, pressure: np.ndarray) -> np.ndarray:
    return humidity * pressure / (MASS_RATIO + (1 - MASS_RATIO) * humidity)


def air_pressure(elevation: np.ndarray) -> np.ndarray:
    """By the standard atmosphere. Unknown ground counts as sea level."""
    return 101_325 * (1 - 2.25577e-5 * np.nan_to_num(elevation)) ** 5.25588
