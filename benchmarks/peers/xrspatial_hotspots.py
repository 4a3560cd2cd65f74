"""Print the median seconds of xarray-spatial's Gi*, once compiled: python xrspatial_hotspots.py SIDE,RADIUS..."""

import sys
import timeit
from functools import partial
from statistics import median

import numpy as np
import xarray as xr
from xrspatial.convolution import circle_kernel
from xrspatial.focal import hotspots


def job(side: int, radius: int) -> partial:
    counts = np.random.default_rng(0).poisson(0.1, (side, side)).astype(np.float32)
    return partial(hotspots, xr.DataArray(counts, dims=("y", "x")), circle_kernel(1, 1, radius))


job(50, 5)()
for case in sys.argv[1:]:
    side, radius = map(int, case.split(","))
    print(median(timeit.repeat(job(side, radius), number=1, repeat=1 if side * radius > 20_000 else 5)))
