"""Layers that are worked out from an asset's bands."""

from typing import Any

import numpy as np

from wfcast.geo.air import saturation_pressure, specific_humidity
from wfcast.geo.bearings import to_bearing

# Distances stop growing here, well inside the margin of a 1 km grid.
FARTHEST_METRES = 50_000
# FireMask's water, land and three confidences of fire. Cloud, unknown and unprocessed are the rest.
SEEN_CLASSES = [3, 5, 7, 8, 9]
GFS_WIND = ("u_component_of_wind_10m_above_ground", "v_component_of_wind_10m_above_ground")


def wind_from(eastward: np.ndarray, northward: np.ndarray) -> np.ndarray:
    return to_bearing(-eastward, -northward)


def humidity_at(dew_point: np.ndarray, pressure: np.ndarray) -> np.ndarray:
    return specific_humidity(saturation_pressure(dew_point), pressure)


def vapour_deficit(temperature: np.ndarray, dew_point: np.ndarray) -> np.ndarray:
    return saturation_pressure(temperature) - saturation_pressure(dew_point)


def is_class(codes: tuple[int, ...], classes: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(classes), classes, np.isin(classes, codes))


def distance_to(marks: np.ndarray, metres: float) -> np.ndarray:
    from scipy.ndimage import distance_transform_edt

    if not (marks == 1).any():
        return np.full(marks.shape, FARTHEST_METRES, np.float32)
    return np.minimum(distance_transform_edt(marks != 1) * metres, FARTHEST_METRES)


def unseen(image: Any) -> Any:
    """On the server: 1 where a daily fire product could not tell whether there was fire."""
    return image.select("FireMask").unmask(0, False).remap(SEEN_CLASSES, [0] * len(SEEN_CLASSES), 1)


def gfs_wind_speed(image: Any) -> Any:
    """On the server, hour by hour: the speed of a day's mean wind would understate its mean speed."""
    return image.select(GFS_WIND[0]).hypot(image.select(GFS_WIND[1]))
