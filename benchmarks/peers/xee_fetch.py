"""Read layers through Xee with its default settings: python xee_fetch.py JOBS.json PROJECT

Each job is a list of images, their bands and a grid. Values are read and dropped; nothing is stored.
"""

import json
import os
import sys
from pathlib import Path
from unittest.mock import patch

import ee
import xarray as xr
from xee import EarthEngineBackendEntrypoint

with patch.object(ee.deprecation, "InitializeDeprecatedAssets"):  # which would leave the machine
    ee.Initialize(url=os.environ["WFCAST_EARTHENGINE_URL"], project=sys.argv[2])
for job in json.loads(Path(sys.argv[1]).read_text()):
    images = ee.ImageCollection([ee.Image(name) for name in job["images"]]).select(job["bands"])
    grid = {"crs": job["crs"], "crs_transform": tuple(job["transform"]), "shape_2d": tuple(job["shape"])}
    cube = xr.open_dataset(images, engine=EarthEngineBackendEntrypoint, **grid)
    for band in job["bands"]:
        cube[band].to_numpy()
