"""Single places, as users write and read them."""

from wfcast.errors import WfcastError
from wfcast.geo.shapes import wrap_longitude

# Longitude and latitude.
Place = tuple[float, float]


def parse_place(place: str | Place) -> Place:
    try:
        lon, lat = map(float, place.split(",") if isinstance(place, str) else place)
    except (TypeError, ValueError):
        raise WfcastError(f"{place!r} is not a place. Write it as LON,LAT in degrees: -121.8,39.9.") from None
    if not (abs(lat) <= 90 and abs(lon) <= 360):
        raise WfcastError(f"{place!r} is not LON,LAT in degrees. Longitude comes first.")
    return float(wrap_longitude(lon)), lat


def describe_place(lon: float, lat: float) -> str:
    return f"{abs(lat):.2f}°{'S' if lat < 0 else 'N'} {abs(lon):.2f}°{'W' if lon < 0 else 'E'}"
