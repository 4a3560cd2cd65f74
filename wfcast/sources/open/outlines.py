"""Countries and provinces, from Natural Earth (public domain)."""

import logging
import os
import zipfile
from io import BytesIO
from pathlib import Path
from typing import Any

import shapely

from wfcast.errors import WfcastError
from wfcast.files import atomic
from wfcast.geo.regions import Region
from wfcast.sources.open.services import address, download, excerpt
from wfcast.sources.tables import plain

log = logging.getLogger(__name__)

FOLDER = "https://naciscdn.org/naturalearth/10m/cultural"
COUNTRIES, PROVINCES = "ne_10m_admin_0_countries.zip", "ne_10m_admin_1_states_provinces.zip"
COUNTRY_NAMES = ("NAME", "NAME_LONG", "ADMIN", "ADM0_A3")
# A province may also be named by the larger region that it is part of, as Spain's and Italy's are.
PROVINCE_NAMES = (("name", "name_en", "iso_3166_2"), ("region",))
OTHER_STATES = {"AK": "Alaska", "HI": "Hawaii"}
# These outlines miss a coast by a kilometre or two.
PAD_DEGREES = 0.03
# Land that no chain of such hops joins to the largest part is overseas, and would swell the grid.
HOP_DEGREES = 4


def outlines(name: str) -> Any:
    """One of the two files as a GeoDataFrame. It is downloaded once, into the user's cache."""
    import pyogrio

    path = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "wfcast" / name
    if not path.exists():
        content = download(address(f"{FOLDER}/{name}"))
        if not zipfile.is_zipfile(BytesIO(content)):
            raise WfcastError(f"Natural Earth sent no outlines, but {excerpt(content)}. Try again later.")
        with atomic(path) as draft:
            draft.write_bytes(content)
    return pyogrio.read_dataframe(path)


def find_region(text: str) -> Region:
    """A country, a province, or `province, country`."""
    try:
        countries = outlines(COUNTRIES)
    except WfcastError as error:
        raise WfcastError(
            f"{text!r} is none of the lower 48 states, and looking it up failed. {error}"
        ) from None
    if len(found := _named(countries, COUNTRY_NAMES, text)):
        return _region(found.NAME.iloc[0], found)
    name, _, country = OTHER_STATES.get(text.upper(), text).partition(",")
    provinces = outlines(PROVINCES)
    if country:
        provinces = provinces[provinces.adm0_a3.isin(_named(countries, COUNTRY_NAMES, country).ADM0_A3)]
    for columns in PROVINCE_NAMES:
        found = _named(provinces, columns, name)
        if found.admin.nunique() > 1:
            choices = " or ".join(f'"{name}, {admin}"' for admin in sorted(set(found.admin)))
            raise WfcastError(f"Several countries have a {name}. Give {choices}.")
        if len(found):
            return _region(f"{found[columns[0]].iloc[0]}, {found.admin.iloc[0]}", found)
    raise WfcastError(
        f"{text!r} is not a region. Give a US state, a country, a province, west,south,east,north in degrees, "
        "or the path of a vector file."
    )


def _key(name: object) -> str:
    return plain(name) if isinstance(name, str) else ""


def _named(table: Any, columns: tuple[str, ...], name: str) -> Any:
    return table[(table[list(columns)].map(_key) == (_key(name) or None)).any(axis=1)]


def _region(name: str, rows: Any) -> Region:
    parts = shapely.get_parts(rows.geometry.make_valid().union_all())
    groups = shapely.get_parts(shapely.union_all(shapely.buffer(shapely.convex_hull(parts), HOP_DEGREES / 2)))
    mainland = groups[shapely.intersects(groups, parts[shapely.area(parts).argmax()])][0]
    near = shapely.intersects(parts, mainland)
    if not near.all():
        log.info("Leaving out the far-off parts of %s. Name one, or give a box, to fetch it.", name)
    outline = shapely.union_all(parts[near])
    padded = outline.simplify(PAD_DEGREES / 10).buffer(PAD_DEGREES, quad_segs=2)
    return Region(name, outline, padded & shapely.box(-180, -90, 180, 90))
