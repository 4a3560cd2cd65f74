"""Recognising which sensor and satellite a table of detections comes from."""

import re

import numpy as np
import pandas as pd

from wfcast.cube.sensors import MODIS, REPORTED, SENSOR_OF, UNNAMED, VIIRS
from wfcast.errors import WfcastError
from wfcast.sources.numbers import to_numbers
from wfcast.sources.tables import Table, plain

# As FIRMS and HMS write them, in lower case and without punctuation.
SPELLINGS = {
    "Terra": ("t", "terra", "modisterra"),
    "Aqua": ("a", "aqua", "modisaqua"),
    "Suomi NPP": ("n", "npp", "snpp", "suominpp", "suomi"),
    "NOAA-20": ("1", "n20", "j1", "jpss1", "noaa20"),
    "NOAA-21": ("2", "n21", "j2", "jpss2", "noaa21"),
}
SATELLITE_BY_SPELLING = {spelling: name for name, spellings in SPELLINGS.items() for spelling in spellings}
OTHER_SENSORS = re.compile(
    r"goes|avhrr|metop|noaa1\d|landsat|himawari|meteosat|sentinel|^(l[89]|g1\d|oli|abi)$"
)
OTHER = "other"

# VIIRS's fire channel saturates here, and its pixels stay under this size. MODIS's exceed both.
VIIRS_MAX_KELVIN = 368
VIIRS_MAX_SCAN_KM = 0.9


def identify(table: Table, stated: str | None) -> tuple[pd.Series, pd.Series]:
    """Each row's sensor and satellite. What a row says of itself outranks the file and `stated`."""
    satellite = pd.Series(UNNAMED, table.cells.index, dtype=str)
    sensor = pd.Series(None, table.cells.index, dtype=str)
    if (names := table.find("satellite")) is not None:
        spelled = {name: plain(name) for name in names.unique()}
        satellite = names.map(
            {name: SATELLITE_BY_SPELLING.get(key, UNNAMED) for name, key in spelled.items()}
        )
    for column in (names, table.find("instrument", "sensor", "method of detect", "method")):
        if column is not None:
            sensor = sensor.fillna(column.map({name: _sensor_named(plain(name)) for name in column.unique()}))

    named = set(sensor.dropna().unique()) - {OTHER}
    if stated and named and stated not in named:
        raise WfcastError(f"{table.name} says it holds {' and '.join(sorted(named))}, not --sensor {stated}.")
    if sensor.isna().any():
        # Rows that name nothing, beside rows that name several sensors, cannot be placed.
        mixed = sensor.nunique() > 1
        sensor = sensor.fillna(
            OTHER if mixed else next(iter(named), None) or stated or _sensor_of_file(table)
        )
    return sensor, satellite


def _sensor_named(spelling: str) -> str | None:
    if spelling in SATELLITE_BY_SPELLING:
        return SENSOR_OF[SATELLITE_BY_SPELLING[spelling]]
    if OTHER_SENSORS.search(spelling):
        return OTHER
    return next((sensor for sensor in (MODIS, VIIRS) if sensor in spelling), None)


def _sensor_of_file(table: Table) -> str:
    def largest(*names: str) -> float:
        column = table.find(*names)
        return np.nan if column is None else np.fmax.reduce(to_numbers(column), initial=np.nan)

    # FIRMS archives give VIIRS the MODIS column names, so `brightness` alone proves nothing.
    if table.find("bright_ti4") is not None or largest("scan") < VIIRS_MAX_SCAN_KM:
        return VIIRS
    if largest("brightness") > VIIRS_MAX_KELVIN or largest("scan") >= VIIRS_MAX_SCAN_KM:
        return MODIS
    in_name = [sensor for sensor in (MODIS, VIIRS) if sensor in table.name.lower()]
    if len(in_name) == 1:
        return in_name[0]
    if table.find("acq_date", "frp", "brightness") is None:
        return REPORTED
    raise WfcastError(
        f"{table.name} does not say which sensor it is from. Give --sensor modis or --sensor viirs."
    )
