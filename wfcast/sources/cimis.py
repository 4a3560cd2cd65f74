"""Daily files of the California Irrigation Management Information System, which have no header."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd

from wfcast.errors import WfcastError
from wfcast.geo.air import air_pressure, specific_humidity
from wfcast.geo.distances import METRES
from wfcast.sources.dates import to_minutes_since_1970
from wfcast.sources.tables import read_bytes

# Station, date, day of the year, and fourteen pairs of a value and its quality flag.
FIRST_ROW = re.compile(rb"\d{1,3},\d\d?/\d\d?/\d{4},\d{1,3}(,[^,\r\n]*){28}(\r|\n|$)")
# By layer: its column, and its English and metric units. Humidity is given as vapour pressure.
CIMIS_LAYERS = {
    "precipitation": (5, "in", "mm"),
    "humidity": (9, None, None),
    "temperature_max": (11, "degF", "degC"),
    "temperature_min": (13, "degF", "degC"),
    "wind_speed": (25, "mph", "m/s"),
}
WIND_RUN, COLUMNS = 27, 31
# A day's run is 24 times the speed in miles, and 86.4 times in kilometres.
METRIC_RUN = 50
# Missing, out of service, and to be ignored. R is far from the normal range: a fault, but in wind a gale.
FAULTY, FAR_OUT = ["M", "S", "I"], "R"
# FAO-56's logarithmic profile, from the stations' 2 m to the catalogue's 10 m.
WIND_AT_10_M = np.log(67.8 * 10 - 5.42) / 4.87


def is_cimis(path: Path) -> bool:
    return bool(FIRST_ROW.match(read_bytes(path).removeprefix(b"\xef\xbb\xbf")))


def read_cimis(path: Path, feet: pd.Series) -> tuple[pd.DataFrame, dict[str, tuple[np.ndarray, str | None]]]:
    """Each row's station and day, and by layer its values with their unit. `feet` is each station's height."""
    try:
        # A row that is cut short may end in the middle of a number.
        whole = [line for line in read_bytes(path).splitlines() if line.count(b",") >= COLUMNS - 1]
        rows = pd.read_csv(io.BytesIO(b"\n".join(whole)), header=None, dtype=str, skipinitialspace=True)
    except ValueError as error:
        raise WfcastError(f"{path.name} is a damaged CIMIS file ({error}). Download it again.") from None
    days = to_minutes_since_1970(rows[1], "mdy", path.name) // 1440
    where = pd.DataFrame({"station": rows[0].str.lstrip("0").astype(object), "day": days})

    def numbers(column: int, faulty: list[str]) -> np.ndarray:
        return pd.to_numeric(rows[column].mask(rows[column + 1].isin(faulty)), errors="coerce").to_numpy(
            float
        )

    run, speed = numbers(WIND_RUN, []), numbers(CIMIS_LAYERS["wind_speed"][0], [])
    windy = (run > 0) & (speed > 0)
    is_metric = (
        np.median(run[windy] / speed[windy]) > METRIC_RUN if windy.any() else "metric" in path.name.lower()
    )
    columns = {}
    for name, (column, english, metric) in CIMIS_LAYERS.items():
        values = numbers(column, FAULTY + [FAR_OUT] * (name != "wind_speed"))
        if name == "humidity":
            pressure = air_pressure(METRES["ft"] * feet.reindex(where.station).to_numpy())
            values = specific_humidity(values * (1000 if is_metric else 100), pressure)
        columns[name] = (
            values * (WIND_AT_10_M if name == "wind_speed" else 1),
            metric if is_metric else english,
        )
    return where, columns
