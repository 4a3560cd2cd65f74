"""Evaluating Earth Engine's serialized expressions. An image's band is a function from points to values.

Masked values are NaN. Unknown functions, arguments, assets and bands are refused, as the service does.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import numpy as np
from pyproj import CRS

from wfcast.geo.shapes import LONLAT, transformer


class Refusal(Exception):
    """What the service answers with status 400."""


class Points:
    def __init__(self, lon, lat):
        self.lon, self.lat, self.memo = lon, lat, {}

    def once(self, key, compute):
        if key not in self.memo:
            self.memo[key] = compute()
        return self.memo[key]


@dataclass(frozen=True)
class Band:
    read: Callable
    dtype: str = "float32"
    raster: object = None  # the stored raster, while it still has its pixels


@dataclass
class Image:
    make: Callable[[], dict]
    properties: dict = field(default_factory=dict)

    @cached_property
    def bands(self):
        return self.make()


def image_of(bands, like=None):
    return Image(lambda: bands, like.properties if like else {})


def stored(properties, rasters):
    """An asset's image, from a function that returns its rasters by name."""
    return Image(
        lambda: {name: Band(raster.nearest, raster=raster) for name, raster in rasters().items()}, properties
    )


def evaluate(expression, assets):
    def value(node, scope):
        ((kind, content),) = node.items()
        if kind == "valueReference":
            return value(expression["values"][content], scope)
        if kind == "argumentReference":
            return scope[content]
        if kind == "arrayValue":
            return [value(item, scope) for item in content["values"]]
        if kind == "dictionaryValue":
            return {key: value(item, scope) for key, item in content["values"].items()}
        if kind == "functionDefinitionValue":
            body, names = expression["values"][content["body"]], content["argumentNames"]
            return lambda *arguments: value(body, scope | dict(zip(names, arguments, strict=True)))
        if kind == "functionInvocationValue":
            arguments = {key: value(item, scope) for key, item in content.get("arguments", {}).items()}
            return call(content["functionName"], arguments, assets)
        return int(content) if kind == "integerValue" else content

    return value(expression["values"][expression["result"]], {})


def call(name, arguments, assets):
    if name in ("Image.load", "ImageCollection.load", "Collection.loadTable"):
        (identifier,) = arguments.values()
        found = assets.get(identifier)
        if not isinstance(found, {"Image.load": Image, "ImageCollection.load": list}.get(name, Callable)):
            raise Refusal(
                f"{name}: asset '{identifier}' not found (does not exist or caller does not have access)."
            )
        return found
    if name not in FUNCTIONS:
        raise Refusal(f"Unknown algorithm: {name}")
    return FUNCTIONS[name](**arguments)


def each_band(image, change, dtype="float64"):
    def changed(band):
        return Band(lambda points: change(band.read(points)), dtype or band.dtype, band.raster)

    return image_of({name: changed(band) for name, band in image.bands.items()})


def pairwise(operation, dtype="float64"):
    def apply(image1, image2):
        others = list(image2.bands.values())
        if len(others) not in (1, len(image1.bands)):
            raise Refusal(f"Images must contain the same number of bands or only 1 band. Got {len(others)}.")

        def combined(one, other):
            return Band(
                lambda points: operation(one.read(points), other.read(points)),
                dtype or one.dtype,
                one.raster or other.raster,
            )

        return image_of(
            {
                name: combined(band, others[at % len(others)])
                for at, (name, band) in enumerate(image1.bands.items())
            }
        )

    return apply


def comparison(operation):
    return pairwise(lambda one, other: np.where(np.isnan(one), one, operation(one, other)), "uint8")


def select(input, bandSelectors):
    if unknown := [name for name in bandSelectors if name not in input.bands]:
        raise Refusal(f"Image.select: Band pattern '{unknown[0]}' did not match any bands.")
    return image_of({name: input.bands[name] for name in bandSelectors}, input)


def rename(input, names):
    if len(set(names)) != len(input.bands):
        raise Refusal(f"Image.rename: {len(names)} names for {len(input.bands)} bands.")
    return image_of(dict(zip(names, input.bands.values(), strict=True)), input)


def add_bands(dstImg, srcImg, names=None):
    bands = dict(dstImg.bands)
    for name, band in (select(srcImg, names) if names else srcImg).bands.items():
        bands[f"{name}_{len(bands)}" if name in bands else name] = band
    return image_of(bands, dstImg)


def resample(image, mode):
    if mode != "bilinear" or any(band.raster is None for band in image.bands.values()):
        raise Refusal("Image.resample: invalid mode, or an image without a projection.")
    return image_of(
        {name: replace(band, read=band.raster.bilinear) for name, band in image.bands.items()}, image
    )


def constant(value):
    values = value if isinstance(value, list) else [value]
    return image_of(
        {f"constant_{at}": Band(lambda _, v=v: float(v), "float64") for at, v in enumerate(values)}
    )


def composite(combine):
    def apply(collection):
        def band(name):
            parts = [select(image, [name]).bands[name] for image in collection]
            return Band(lambda points: combine([part.read(points) for part in parts]))

        return image_of({name: band(name) for name in (collection[0].bands if collection else ())})

    return apply


def total(planes):
    return reduce(lambda one, other: np.where(np.isnan(one), other, one + np.nan_to_num(other)), planes)


def sum_bands(image, reducer):
    assert reducer == "sum"
    return image_of(
        {"sum": Band(lambda points: sum(band.read(points).astype(float) for band in image.bands.values()))}
    )


def remap(image, to, defaultValue, **rest):
    table = np.full(256, defaultValue, np.float32)
    table[rest["from"]] = to
    return each_band(image, lambda values: table[values.astype(np.uint8)] + 0 * values)


def cast(dtype):
    if np.dtype(dtype).kind == "f":
        return lambda value: each_band(value, lambda values: np.asarray(values, dtype), dtype)
    return lambda value: each_band(
        value, lambda values: np.trunc(np.clip(values, 0, np.iinfo(dtype).max)), dtype
    )


def list_region(image, reducer, geometry, crs, maxPixels):
    """The unmasked pixels of the lattice `crs`. Of those that hold its background value, only some are tried."""
    if reducer != ("list", len(image.bands)):
        raise Refusal("Image.reduceRegion: the reducer must have as many inputs as the image has bands.")
    (left, bottom, right, top), region_crs = geometry
    middle = transformer(region_crs, LONLAT).transform((left + right) / 2, (bottom + top) / 2)
    lon, lat = crs.pixels_with(*middle)
    x, y = transformer(LONLAT, region_crs).transform(lon, lat)
    inside = (x >= left) & (x < right) & (y >= bottom) & (y < top)
    points = Points(lon[inside], lat[inside])
    rows = np.column_stack([band.read(points) for band in image.bands.values()])
    return {"list": rows[~np.isnan(rows).any(axis=1)].tolist()}


def checked_crs(text):
    if not (text.startswith(("EPSG:", "PROJCS[", "GEOGCS[")) and CRS(text)):
        raise Refusal("Projection: The CRS of a map projection could not be parsed.")
    return text


def paint(image, featureCollection, color, width):
    (band,) = image.bands.values()
    return image_of(
        {"constant": Band(lambda points: np.where(featureCollection(points), color, band.read(points)))}
    )


FUNCTIONS = {
    "Image.select": select,
    "Image.rename": rename,
    "Image.addBands": add_bands,
    "Image.resample": resample,
    "Image.constant": constant,
    "Image.remap": remap,
    "Image.paint": paint,
    "Image.reduce": sum_bands,
    "Image.reduceRegion": list_region,
    "Image.projection": lambda image: next(iter(image.bands.values())).raster,
    "Image.pixelLonLat": lambda: image_of(
        {"longitude": Band(lambda p: p.lon), "latitude": Band(lambda p: p.lat)}
    ),
    "Image.subtract": pairwise(np.subtract),
    "Image.multiply": pairwise(np.multiply),
    "Image.divide": pairwise(np.divide),
    "Image.hypot": pairwise(np.hypot),
    "Image.gte": comparison(np.greater_equal),
    "Image.lte": comparison(np.less_equal),
    "Image.round": lambda value: each_band(value, np.round),
    "Image.clamp": lambda input, low, high: each_band(input, lambda values: np.clip(values, low, high)),
    "Image.updateMask": lambda image, mask: pairwise(lambda v, keep: np.where(keep > 0, v, np.nan))(
        image, mask
    ),
    "Image.unmask": lambda input, value, sameFootprint=True: pairwise(
        lambda values, fill: np.where(np.isnan(values), fill, values), None
    )(input, value),
    **{f"Image.to{name}": cast(name.lower()) for name in ("Uint8", "Uint16", "Uint32")},
    "Image.toFloat": cast("float32"),
    "Image.toDouble": cast("float64"),
    "ImageCollection.fromImages": lambda images: images,
    "ImageCollection.toBands": lambda collection: image_of(
        {f"{at}_{name}": band for at, image in enumerate(collection) for name, band in image.bands.items()}
    ),
    "ImageCollection.mosaic": composite(
        lambda planes: reduce(lambda a, b: np.where(np.isnan(b), a, b), planes)
    ),
    "reduce.min": composite(lambda planes: reduce(np.fmin, planes)),
    "reduce.max": composite(lambda planes: reduce(np.fmax, planes)),
    "reduce.sum": composite(total),
    "reduce.mean": composite(lambda planes: total(planes) / np.maximum(sum(~np.isnan(p) for p in planes), 1)),
    "Reducer.sum": lambda: "sum",
    "Reducer.toList": lambda tupleSize=None: ("list", tupleSize),
    "Collection.map": lambda collection, baseAlgorithm: [baseAlgorithm(item) for item in collection],
    "Collection.filter": lambda collection, filter: [item for item in collection if filter(item.properties)],
    "AggregateFeatureCollection.array": lambda collection, property: [
        item.properties[property] for item in collection if property in item.properties
    ],
    "DateRange": lambda start, end: (start, end),
    "Filter.dateRangeContains": lambda leftValue, rightField: (
        lambda p: leftValue[0] <= p[rightField] < leftValue[1]
    ),
    "Filter.listContains": lambda leftValue, rightField: lambda p: p.get(rightField) in leftValue,
    "Filter.calendarRange": lambda start, end, field: (
        lambda p: field == "hour" and start <= p["system:time_start"] // 3_600_000 % 24 <= end
    ),
    "Element.get": lambda object, property: object.properties.get(property),
    "Dictionary.get": lambda dictionary, key: dictionary[key],
    "Feature": lambda metadata, geometry=None: {
        "type": "Feature",
        "geometry": geometry,
        "properties": metadata,
    },
    "Projection": lambda crs: checked_crs(crs),
    "GeometryConstructors.Rectangle": lambda coordinates, crs, geodesic: (np.ravel(coordinates), crs),
}
