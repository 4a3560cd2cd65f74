"""The parsers written here, on damaged input: each gives a result or a message, and never a traceback."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from wfcast import WfcastError
from wfcast.days import parse_period
from wfcast.geo.distances import to_metres
from wfcast.geo.places import parse_place
from wfcast.geo.regions import resolve_region
from wfcast.sources.cimis import read_cimis
from wfcast.sources.dates import to_minutes, to_minutes_since_1970
from wfcast.sources.indices import read_indices
from wfcast.sources.numbers import settle_thousands, to_degrees, to_numbers

PIECES = [*"0123456789-+.,:/ \n*", "nan", "1e400", "inf", "٣", "é", "PM", "UTC", "9" * 20, ""]
MONTHS = " ".join(f"{month / 7 - 1:.2f}" for month in range(12))
PSL = f"2020 2021\n2020 {MONTHS}\n2021 {MONTHS}\n-99.9\nNAO\n"
CPC = "yyyy mm NAO EA\n2020 1 0.5 -1.25\n2020 2 0.1-99.90\n"
CIMIS = "".join(f"2,8/{date}/2020,232{',94.7,' * 14}\n" for date in (19, 20))


def damaged(text, count):
    rng = np.random.default_rng(len(text))
    for _ in range(count):
        parts = list(text)
        for at in rng.integers(len(parts), size=rng.integers(1, 4)):
            parts[at] = rng.choice(PIECES)
        yield "".join(parts)[: None if rng.random() < 0.8 else rng.integers(len(parts))]


def index(text):
    Path("nao.data").write_text(text, encoding="utf-8")
    return read_indices(Path("nao.data"))["nao"]


def station(text):
    Path("daily.csv").write_text(text, encoding="utf-8")
    return read_cimis(Path("daily.csv"), pd.Series({"2": 100.0}))


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        (parse_period, "2003:2018-08-31"),
        (to_metres, "2.5 km"),
        (parse_place, "-121.8,39.9"),
        (station, CIMIS),
    ],
)
def test_damaged_text_is_read_or_refused(parse, text):
    parse(text)
    for spoiled in damaged(text, 25 if parse is station else 300):
        with suppress(WfcastError):
            parse(spoiled)


def test_a_damaged_box_has_an_area_or_is_refused():
    for spoiled in damaged("-180,0,180,9", 60):
        with suppress(WfcastError):
            assert resolve_region(spoiled).outline.area > 0


@pytest.mark.parametrize("text", [PSL, CPC])
def test_a_damaged_index_is_finite_or_refused(text):
    for spoiled in damaged(text, 300):
        with suppress(WfcastError, KeyError):  # a spoiled heading names another index
            assert np.isfinite(list(index(spoiled).values())).all()


def test_a_missing_month_moves_no_other_and_a_cut_number_is_never_read():
    whole = index(PSL)
    lacking = {month: value for month, value in whole.items() if month != 51 * 12 + 1}
    head, _, tail = PSL.rpartition("-0.86")
    assert index(f"{head}*****{tail}") == index(f"{head}{tail}".replace(" ", ",")) == lacking
    with pytest.raises(WfcastError, match="middle of a row"):
        index(f"{head}-0.8")
    assert len(station(CIMIS[:-60])[0]) == 1


@pytest.mark.parametrize(
    "text", ["2020-08-13T10:30:00Z", "13/08/2020 1:05 PM", "Aug 13, 2020", "44056.5", "2020226"]
)
def test_damaged_cells_are_values_or_unknown(text):
    column = pd.Series([text, *damaged(text, 300)])
    for order in ("dmy", "ymd"):
        years = 1970 + to_minutes_since_1970(column, order, "f") / 1440 / 365.2425
        assert not ((years < 1799.9) | (years > 2201.1)).any()
    assert not (to_minutes(column) >= 1440).any()
    assert len(to_numbers(settle_thousands(column.to_frame())[0])) == len(to_degrees(column)) == len(column)
