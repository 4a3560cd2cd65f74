"""The open services' answers, in their real formats, made from a world."""

import re
import zipfile
from functools import cache
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import parse_qsl

import geopandas
import numpy as np
import pandas as pd
import shapely
import xarray as xr

from tests.loopback.world import GRIDMET, inside, truth
from wfcast.days import day_number, to_date, today

KEY = "0123456789abcdef"
SATELLITES = {
    **dict.fromkeys(("MODIS_C6_1", "modis", "MODIS"), ("Terra", "Aqua")),
    **dict.fromkeys(("J1_VIIRS_C2", "viirs-jpss1", "VIIRS_NOAA20"), ("NOAA-20",)),
    **dict.fromkeys(("J2_VIIRS_C2", "VIIRS_NOAA21"), ("NOAA-21",)),
    **dict.fromkeys(("viirs-snpp", "VIIRS_SNPP"), ("Suomi NPP",)),
}
CODES = {"Terra": "T", "Aqua": "A", "Suomi NPP": "N", "NOAA-20": "N20", "NOAA-21": "N21"}
FEEDS = {
    "USA_contiguous_and_Hawaii": (-160.5, 17.5, -63.8, 50),
    "Europe": (-26, 34, 35, 82),
    "Global": (-180, -90, 180, 90),
}
COUNTRIES = {
    "United States": ("USA", shapely.box(-125, 32.5, -67, 49)),
    "Mexico": ("MEX", shapely.box(-117, 15, -87, 32.5)),
    "Portugal": ("PRT", shapely.box(-9, 39, -7.5, 41) | shapely.box(-26, 37.5, -25, 38)),
    "Spain": ("ESP", shapely.box(-7.5, 37, 2, 43)),
    "Argentina": ("ARG", shapely.box(-70, -50, -58, -25)),
}
PROVINCES = [
    ("Córdoba", "Andalucía", "Spain", shapely.box(-5.5, 37.2, -4, 38.7)),
    ("Jaén", "Andalucía", "Spain", shapely.box(-4, 37.4, -2.5, 38.5)),
    ("Córdoba", None, "Argentina", shapely.box(-65, -33, -63, -31)),
]
# How long FIRMS takes to publish a year's files, and a day's standard product.
YEAR_LAG, STANDARD_LAG = 300, 90


def answer(world, path):
    """The status and body for `HOST/PATH`."""
    for pattern, respond in ROUTES.items():
        if match := re.fullmatch(pattern, path):
            body = respond(world, *match.groups())
            if body is not None:
                return body if isinstance(body, tuple) else (200, body)
    return 404, b"<html><body><h1>Not Found</h1></body></html>"


def detections(world, product, days, box, version):
    fires = world.fires[world.fires.satellite.isin(SATELLITES[product]) & world.fires.day.isin(days)]
    fires = fires[inside(box, fires.lon, fires.lat)]
    is_modis = "Terra" in SATELLITES[product]
    columns = {
        "latitude": fires.lat.round(5),
        "longitude": fires.lon.round(5),
        "brightness" if is_modis else "bright_ti4": 330.0,
        "scan": fires.scan,
        "track": fires.track,
        "acq_date": [to_date(day) for day in fires.day],
        "acq_time": [f"{int(minute) // 60:02}{int(minute) % 60:02}" for minute in fires.minute],
        "satellite": fires.satellite.map(CODES),
        "confidence": 80 if is_modis else "nominal",
        "version": version,
        "bright_t31" if is_modis else "bright_ti5": 295.0,
        "frp": fires.frp,
        "daynight": "D",
    }
    return (
        pd.DataFrame(columns | ({} if version.endswith("NRT") else {"type": 0})).to_csv(index=False).encode()
    )


def feed(world, product, region):
    return (
        detections(world, product, range(today() - 7, today() + 1), FEEDS[region], "2.0NRT")
        if region in FEEDS
        else None
    )


def yearly(world, product, year, country):
    days, country = (
        range(day_number(f"{year}-01-01"), day_number(f"{year}-12-31") + 1),
        country.replace("_", " "),
    )
    if country in COUNTRIES and days.stop < today() - YEAR_LAG:
        return detections(world, product, days, COUNTRIES[country][1].bounds, "2")
    return None


def offered():
    standard, recent = range(11_262, today() - STANDARD_LAG), range(today() - STANDARD_LAG, today() + 1)
    products = {f"{name}_SP": standard for name in ("MODIS", "VIIRS_NOAA20", "VIIRS_SNPP")}
    return products | {f"{name}_NRT": recent for name in ("MODIS", "VIIRS_NOAA20", "VIIRS_NOAA21")}


def availability(_, key):
    rows = [f"{name},{to_date(days[0])},{to_date(days[-1])}" for name, days in offered().items()]
    return (
        "\n".join(["data_id,min_date,max_date", *rows]).encode()
        if key == KEY
        else f"Invalid MAP_KEY {key}.".encode()
    )


def area(world, key, product, kind, box, count, first):
    if key != KEY or not 1 <= int(count) <= 5:
        return b"Invalid API call."
    days = set(range(day_number(first), day_number(first) + int(count))) & set(offered()[f"{product}_{kind}"])
    return detections(
        world, product, days, [float(edge) for edge in box.split(",")], "2" if kind == "SP" else "2.0NRT"
    )


def gridmet(world, band, query):
    query = dict(parse_qsl(query))
    days = range(day_number(query["time_start"][:10]), day_number(query["time_end"][:10]) + 1)
    days = [day for day in days if day <= today() - 2 and (band != "pdsi" or day % 5 == 0)]
    if not days:
        return 400, b"Requested time range does not intersect actual time range"
    lon, lat = (
        np.arange(round(float(query[first]) * 24), round(float(query[last]) * 24), step) / 24
        for first, last, step in (("west", "east", 1), ("north", "south", -1))
    )
    span = (GRIDMET | {"th": (200, 300), "pdsi": (-6, 4), "pr": (0, 8)})[band]
    values = np.array([truth(span, lon, lat[:, None], day + world.revision) for day in days])
    subset = xr.Dataset(
        {query["var"]: (("day", "lat", "lon"), values, {"units": "Unitless"})},
        {
            "day": ("day", np.add(days, 25_567.0), {"units": "days since 1900-01-01 00:00:00"}),
            "lat": lat,
            "lon": lon,
        },
    )
    packing = {
        "dtype": "int16",
        "scale_factor": (span[1] - span[0]) / 10_000,
        "add_offset": span[0],
        "_FillValue": 32767,
    }
    return bytes(subset.to_netcdf(engine="scipy", encoding={query["var"]: packing}))


def index(_, name):
    rows = [
        f" {year}" + "".join(f"{np.sin(year + month):7.2f}" for month in range(12))
        for year in range(2000, 2027)
    ]
    return "\n".join([" 2000 2026", *rows, "  -99.9", f"  {name}, simulated", ""]).encode()


@cache
def natural_earth(name):
    if "countries" in name:
        rows = [(country, country, country, code, shape) for country, (code, shape) in COUNTRIES.items()]
        columns = ["NAME", "NAME_LONG", "ADMIN", "ADM0_A3", "geometry"]
    else:
        rows = [
            (own, own, None, region, admin, COUNTRIES[admin][0], shape)
            for own, region, admin, shape in PROVINCES
        ]
        columns = ["name", "name_en", "iso_3166_2", "region", "admin", "adm0_a3", "geometry"]
    content = BytesIO()
    with TemporaryDirectory() as folder, zipfile.ZipFile(content, "w") as archive:
        geopandas.GeoDataFrame(rows, columns=columns, crs=4326).to_file(Path(folder, f"{name}.shp"))
        for path in Path(folder).iterdir():
            archive.write(path, path.name)
    return content.getvalue()


FIRMS = r"firms\.modaps\.eosdis\.nasa\.gov"
ROUTES = {
    FIRMS
    + r"/data/active_fire/(?:modis-c6.1|noaa-2[01]-viirs-c2)/csv/(MODIS_C6_1|J[12]_VIIRS_C2)_(\w+)_7d.csv": feed,
    FIRMS + r"/data/country/([\w-]+)/(\d{4})/\1_\2_(\w+).csv": yearly,
    FIRMS + r"/api/data_availability/csv/(.+)/ALL": availability,
    FIRMS + r"/api/area/csv/(.+)/(\w+)_(SP|NRT)/([-\d.,]+)/(\d+)/([\d-]{10})": area,
    r"thredds.northwestknowledge.net/thredds/ncss/agg_met_(\w+)_1979_CurrentYear_CONUS.nc\?(.*)": gridmet,
    r"psl.noaa.gov/data/correlation/([\w.]+).data": index,
    r"naciscdn.org/naturalearth/10m/cultural/(ne_10m_admin_0_countries|ne_10m_admin_1_states_provinces).zip": (
        lambda _, name: natural_earth(name)
    ),
}
