"""The sensor families that wfcast forecasts for, and the satellites that carry them."""

MODIS, VIIRS = "modis", "viirs"
SENSORS = (VIIRS, MODIS)  # in order of preference
# Fires known from the ground or from mapping. They are kept apart from any sensor's detections.
REPORTED = "reported"
FIRE_KINDS = (*SENSORS, REPORTED)


SENSOR_OF = {"Terra": MODIS, "Aqua": MODIS, "Suomi NPP": VIIRS, "NOAA-20": VIIRS, "NOAA-21": VIIRS}

UNNAMED = "unnamed"
SATELLITES = (*SENSOR_OF, UNNAMED)
# FIRMS bundles both MODIS satellites in a file, but gives each VIIRS satellite its own.
SATELLITES_IF_UNNAMED = {MODIS: 2, VIIRS: 1, REPORTED: 1}
