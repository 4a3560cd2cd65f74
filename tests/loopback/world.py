"""What the servers hold: smooth, lopsided fields whose true values tests can compute, and given fires."""

from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np
import pandas as pd

from tests.loopback.expressions import Points, stored
from wfcast.days import to_date, today

RADIUS = 6_371_007.181  # of MODIS's sinusoidal sphere
DAY = 86_400_000
# Nothing is known of the weather in this box: west, south, east, north.
LAKE = (-121.2, 39.5, -120.9, 39.7)
ROAD_LON, TOWN = -121.5, (-121.3, 39.9)

# By band: its least and greatest value, in the asset's own unit.
GRIDMET = {
    "vs": (0, 12),
    "tmmn": (270, 295),
    "tmmx": (290, 320),
    "sph": (0.002, 0.012),
    "pr": (-8, 8),
    "erc": (10, 110),
}
ERA5_LAND = {
    "temperature_2m": (280, 300),
    "temperature_2m_min": (272, 292),
    "temperature_2m_max": (288, 312),
    "dewpoint_temperature_2m": (270, 285),
    "surface_pressure": (85_000, 101_000),
    "u_component_of_wind_10m": (-4, 4),
    "v_component_of_wind_10m": (-3, -3),
    "total_precipitation_sum": (0, 0.01),
    "surface_solar_radiation_downwards_sum": (1e7, 3e7),
    "volumetric_soil_water_layer_1": (0.1, 0.4),
}


def truth(span, lon, lat, day=0):
    low, high = span
    return low + (high - low) * (
        0.5 + 0.25 * np.sin(2.3 * lon) + 0.2 * np.sin(3.7 * lat) + 0.04 * np.sin(day)
    )


def inside(box, lon, lat):
    return (lon > box[0]) & (lat > box[1]) & (lon < box[2]) & (lat < box[3])


@dataclass(frozen=True)
class Raster:
    """A longitude/latitude raster whose pixels hold `value(lon, lat)` of their centres."""

    degrees: float
    value: object

    def nearest(self, points):
        def centres():
            lon, lat = ((axis // self.degrees + 0.5) * self.degrees for axis in (points.lon, points.lat))
            return lon.astype(np.float32), lat.astype(np.float32)

        return self.value(*points.once(self.degrees, centres)).astype(np.float32)

    def bilinear(self, points):
        def corners():
            (col, across), (row, up) = (
                np.divmod(axis / self.degrees - 0.5, 1) for axis in (points.lon, points.lat)
            )
            return [
                np.array(
                    [
                        (col + i + 0.5) * self.degrees,
                        (row + j + 0.5) * self.degrees,
                        abs(1 - i - across) * abs(1 - j - up),
                    ],
                    np.float32,
                )
                for i, j in np.ndindex(2, 2)
            ]

        return sum(
            self.value(lon, lat) * weight
            for lon, lat, weight in points.once(("corners", self.degrees), corners)
        )


def smooth(degrees, spans, day=0):
    def value(span, name, lon, lat):
        values = truth(span, lon, lat, day)
        return np.where(inside(LAKE, lon, lat), np.nan, np.maximum(values, 0) if name == "pr" else values)

    return {name: Raster(degrees, partial(value, span, name)) for name, span in spans.items()}


def pixel_keys(lon, lat, metres):
    row = np.floor(RADIUS * np.radians(lat) / metres)
    col = np.floor(RADIUS * np.radians(lon) * np.cos(np.radians(lat)) / metres)
    return (row.astype(np.int64) + 2**17) * 2**18 + col.astype(np.int64) + 2**17


@dataclass(frozen=True)
class FireRaster:
    """A sinusoidal raster that holds `values` at the pixels `keys`, and `background(points)` elsewhere."""

    metres: float
    keys: np.ndarray
    values: np.ndarray
    background: object = lambda points: np.nan

    def nearest(self, points):
        def ordered():
            keys = pixel_keys(points.lon, points.lat, self.metres).ravel()
            return np.sort(keys), np.argsort(keys)

        keys, order = points.once(("sinusoidal", self.metres), ordered)
        values = np.full(
            points.lon.shape,
            self.background(points),
            np.float32 if self.values.max(initial=0) < 1e6 else float,
        )
        first, stop = np.searchsorted(keys, self.keys), np.searchsorted(keys, self.keys, "right")
        for repeat in range((stop - first).max(initial=0)):
            hit = first + repeat < stop
            values.flat[order[first[hit] + repeat]] = self.values[hit]
        return values

    def pixels_with(self, lon, lat):
        """The centres of its fire pixels, and of one more."""
        row, col = np.divmod(
            np.union1d(self.keys, pixel_keys(np.array([lon]), np.array([lat]), self.metres)), 2**18
        )
        lat = (row - 2**17 + 0.5) * self.metres / RADIUS
        return np.degrees((col - 2**17 + 0.5) * self.metres / RADIUS / np.cos(lat)), np.degrees(lat)


def painted(fires, metres, width, height):
    """The pixels that boxes of this size around the fires touch, and the fire that each shows: the strongest."""
    fires = fires.assign(line=np.arange(len(fires)) + 1, width=width, height=height).sort_values(
        "frp", ascending=False
    )
    across, up = (offsets.ravel() for offsets in np.meshgrid(*[np.linspace(-0.5, 0.5, 7)] * 2))
    lon, lat, width, height = (
        fires[name].to_numpy(float)[:, None] for name in ("lon", "lat", "width", "height")
    )
    lon = lon + np.degrees(across * width / RADIUS / np.cos(np.radians(lat)))
    keys, first = np.unique(
        pixel_keys(lon, lat + np.degrees(up * height / RADIUS), metres), return_index=True
    )
    return keys, fires.iloc[first // len(across)]


def no_fires():
    return pd.DataFrame(columns=["day", "minute", "lon", "lat", "satellite", "frp", "scan", "track"]).astype(
        float
    )


@dataclass
class World:
    """Assets with images on `days`, each as late as the real one usually is."""

    days: set
    fires: pd.DataFrame = field(default_factory=no_fires)
    # By collection: days without an image; days by which it lags; added to every version and weather value.
    missing: dict = field(default_factory=dict)
    lags: dict = field(default_factory=dict)
    revision: int = 0
    # By day: a box under cloud, and a box that the archives had no input for.
    clouds: dict = field(default_factory=dict)
    unprocessed: dict = field(default_factory=dict)
    # The day from which the 375 m VIIRS assets have images.
    first_375m_day: int = 19_638

    def seen_by(self, day, *satellites):
        fires = self.fires[self.fires.day == day]
        return fires[fires.satellite.isin(satellites)]

    def series(self, name, rasters, lag, every=1, phase=0, first=0, last=np.inf, hour=0):
        last = min(last, today() - self.lags.get(name, lag))
        days = [
            day for day in sorted(self.days) if first <= day <= last and day not in self.missing.get(name, ())
        ]
        for day in days:
            if (to_date(day).timetuple().tm_yday - 1) % every == phase:
                revised = self.revision * (day > today() - 60)
                ingested = ((day + self.lags.get(name, lag)) * DAY + 4 * 3_600_000 + revised) * 1000
                times = {"system:time_start": day * DAY + hour * 3_600_000, "system:version": ingested}
                yield stored({"system:index": f"{to_date(day):%Y%m%d}", **times}, partial(rasters, day))

    def weather(self, day):
        # Neighbouring pixels lie on either side of north, so interpolating degrees would give south.
        north = Raster(1 / 24, lambda lon, lat: np.where(lon * 24 % 2 < 1, 350.0, 10.0))
        return smooth(1 / 24, GRIDMET, day + self.revision * (day > today() - 60)) | {"th": north}

    def forecasts(self):
        for day in (day for day in sorted(self.days | {today()}) if today() - 25 < day <= today()):
            for start, hours in ((start, hours) for start in (0, 12) for hours in range(0, 97, 3)):
                run = day * DAY + start * 3_600_000
                properties = {
                    "system:index": f"{to_date(day):%Y%m%d}{start:02}F{hours:03}",
                    "forecast_hours": hours,
                }
                properties |= {"system:time_start": run, "creation_time": run, "system:version": run * 1000}
                yield stored(properties, partial(forecast_bands, today() - day, start + hours))

    def archive(self, satellite, day):
        fires, is_modis = self.seen_by(day, satellite), satellite in ("Terra", "Aqua")
        # A pixel takes a detection that covers a good part of it.
        size = (fires.scan * 600, fires.track * 600) if is_modis else (450, 450)
        keys, shown = painted(fires, 926.625433, *size)

        def background(points):
            classes = np.float32(5)
            for boxes, code in ((self.clouds, 4), (self.unprocessed, 0)):
                if day in boxes:
                    classes = np.where(inside(boxes[day], points.lon, points.lat), code, classes)
            return classes

        return {
            "FireMask": FireRaster(926.625433, keys, np.full(len(keys), 8), background),
            "MaxFRP": FireRaster(
                926.625433, keys, np.round(shown.frp.to_numpy() * 10) / (1 if is_modis else 10)
            ),
        }

    def near_real_time(self, satellites, metres, box, day):
        keys, shown = painted(self.seen_by(day, *satellites), metres, box, box)
        bands = {"line_number": shown.line, "Bright_ti4" if box < 1000 else "T21": shown.line * 0 + 330}
        if box < 1000:
            bands |= {"frp": shown.frp, "acq_epoch": day * 86_400 + shown.minute * 60}
        return {name: FireRaster(metres, keys, values.to_numpy(float)) for name, values in bands.items()}

    def assets(self):
        npp_end, first = 20_759, self.first_375m_day  # Suomi NPP's last day was 2026-11-02
        dated = {
            "IDAHO_EPSCOR/GRIDMET": (self.weather, 3, {"hour": 6}),
            "GRIDMET/DROUGHT": (partial(smooth, 1 / 24, {"pdsi": (-6, 4)}), 7, {"every": 5, "phase": 4}),
            "ECMWF/ERA5_LAND/DAILY_AGGR": (partial(smooth, 0.1, ERA5_LAND), 9, {}),
            "ECMWF/ERA5/HOURLY": (
                partial(smooth, 0.25, {"mean_sea_level_pressure": (1e5, 1.03e5)}),
                7,
                {"hour": 12},
            ),
            "NOAA/CDR/OISST/V2_1": (partial(smooth, 0.25, {"sst": (1000, 2000)}), 3, {}),
            "MODIS/061/MOD11A2": (partial(smooth, 0.01, {"LST_Day_1km": (14_000, 16_000)}), 12, {"every": 8}),
            "MODIS/061/MOD13A2": (partial(smooth, 0.01, {"NDVI": (0, 8000)}), 20, {"every": 16}),
            "MODIS/061/MYD13A2": (partial(smooth, 0.01, {"NDVI": (0, 8000)}), 20, {"every": 16, "phase": 8}),
            "MODIS/061/MOD14A1": (partial(self.archive, "Terra"), 8, {}),
            "MODIS/061/MYD14A1": (partial(self.archive, "Aqua"), 8, {}),
            "NASA/VIIRS/002/VNP14A1": (partial(self.archive, "Suomi NPP"), 4, {"last": npp_end}),
            "NASA/VIIRS/002/VJ214A1": (partial(self.archive, "NOAA-21"), 4, {"first": 19_398}),
            "FIRMS": (partial(self.near_real_time, ["Terra", "Aqua"], 926.625433, 1000), 1, {}),
            "NASA/LANCE/NOAA20_VIIRS/C2": (
                partial(self.near_real_time, ["NOAA-20"], 375, 375),
                1,
                {"first": first},
            ),
            "NASA/LANCE/SNPP_VIIRS/C2": (
                partial(self.near_real_time, ["Suomi NPP"], 375, 375),
                1,
                {"first": first, "last": npp_end},
            ),
        }
        series = {
            name: list(self.series(name, rasters, lag, **rest))
            for name, (rasters, lag, rest) in dated.items()
        }
        series["NOAA/GFS0P25"] = list(self.forecasts())
        images = {
            f"{name}/{image.properties['system:index']}": image for name in series for image in series[name]
        }
        for name, image in images.items():
            image.properties["system:id"] = name
        return series | images | static_assets()


def forecast_bands(age, hour):
    """The same everywhere: 10 °C plus the run's age in days at night, 8 more at 15:00; 1 mm of rain an hour."""
    values = {
        "temperature_2m_above_ground": 10 + age + 8 * (hour % 24 == 15),
        "specific_humidity_2m_above_ground": 0.005,
        "u_component_of_wind_10m_above_ground": 3 * (-1) ** (hour // 3),
        "v_component_of_wind_10m_above_ground": -4,
        "total_precipitation_surface": (hour - 1) % 6 + 1,
    }
    return {name: Raster(0.25, lambda lon, _, value=value: lon * 0 + value) for name, value in values.items()}


@cache
def static_assets():
    def image(spans, year=2020):
        return stored(
            {"system:time_start": pd.Timestamp(year, 1, 1).value // 10**6}, partial(smooth, 0.002, spans)
        )

    def census(band):
        return [image({band: (0, 500)}), image({band: (0, 9)}, 2000)]

    def cover(lon, lat):
        town = np.hypot(lon - TOWN[0], lat - TOWN[1]) < 0.02
        return np.where(town, 50, np.where(lat > 39.8, 10, 30))

    def road(points: Points):
        return abs(points.lon - ROAD_LON) < 0.003

    parts = (
        "Africa Central-South-America Europe Middle-East-Central-Asia North-America Oceania South-East-Asia"
    )
    return {
        "USGS/SRTMGL1_003": image({"elevation": (0, 3000)}),
        "COPERNICUS/DEM/GLO30_2024_1": [image({"DEM": (0, 1000)})],
        "UMD/hansen/global_forest_change_2025_v1_13": image({"treecover2000": (0, 100)}),
        "CIESIN/GPWv411/GPW_Population_Density": census("population_density"),
        "CIESIN/GPWv411/GPW_UNWPP-Adjusted_Population_Density": census("unwpp-adjusted_population_density"),
        "ESA/WorldCover/v200": [stored({}, lambda: {"Map": Raster(0.0001, cover)})],
        "TIGER/2016/Roads": road,
        **{f"projects/sat-io/open-datasets/GRIP4/{part}": road for part in parts.split()},
    }


def random_fires(days, box, seed=0, satellites=("Terra", "Aqua", "Suomi NPP", "NOAA-20", "NOAA-21"), sites=6):
    """Simulated fires that wander for a week each, seen by every satellite."""
    rows = []
    for day in sorted(days):
        places = np.random.default_rng([seed, day // 7]).uniform(box[:2], box[2:], (sites, 2))
        rng = np.random.default_rng([seed, day, 1])
        for satellite in satellites:
            size = 1.2 if satellite in ("Terra", "Aqua") else 0.4
            for lon, lat in places + rng.normal(0, 0.005, places.shape) + day % 7 * 0.003:
                rows.append((day, 1230, lon, lat, satellite, round(rng.uniform(5, 90), 1), size, size))
    return pd.DataFrame(rows, columns=no_fires().columns)


def real_fires(*paths):
    """FIRMS files as a world's fires, read without wfcast."""
    table = pd.concat([pd.read_csv(path, dtype={"satellite": str}) for path in paths], ignore_index=True)
    table = table.drop_duplicates(["latitude", "longitude", "acq_date", "acq_time", "satellite"])
    names = {"T": "Terra", "A": "Aqua", "N": "Suomi NPP", "1": "NOAA-20"}
    return table.rename(columns={"longitude": "lon", "latitude": "lat"}).assign(
        day=(pd.to_datetime(table.acq_date) - pd.Timestamp(0)).dt.days,
        minute=table.acq_time // 100 * 60 + table.acq_time % 100,
        satellite=table.satellite.replace(names),
    )[no_fires().columns]
