"""How often randomly scattered fires give a hotspot: python -m benchmarks.hotspot_level [MAPS]

Fires fall uniformly on California's 2 km cells, so every hot or cold spot is false. The table gives the share of
maps with any at 95% confidence, which false-discovery control promises to keep under 5%. "Skewed" fires are
counted with a Zipf-distributed size, as detections are. A simulation shows the test's level and nothing else.
"""

import sys

import numpy as np

from wfcast.clustering.significance import HOT, NORMAL, Inference, assess
from wfcast.clustering.weights import BAND, GridWeights, Neighbourhood
from wfcast.geo.cells import cells_inside
from wfcast.geo.grids import analysis_grid
from wfcast.geo.regions import resolve_region
from wfcast.geo.shapes import project

CELL, CRS = 2000.0, "EPSG:5070"
CASES = ((30, False), (300, False), (1_500, False), (1_500, True), (100_000, False))


def main(maps: int) -> None:
    outline = project(resolve_region("CA").outline, CRS)
    mask = cells_inside(outline, analysis_grid(outline, CRS, CELL))
    weights, cells = GridWeights(mask, (CELL, CELL), Neighbourhood(BAND, 10_000)), int(mask.sum())
    rng = np.random.default_rng(0)
    print(
        "| Fires | Default: any hotspot | any hot or cold spot | Normal curve: any hotspot |\n|---|---|---|---|"
    )
    for fires, skewed in CASES:
        false = np.zeros(3)
        for _ in range(maps):
            sizes = rng.zipf(1.7, fires).clip(max=1000) if skewed else None
            counts = np.bincount(rng.integers(0, cells, fires), sizes, cells)
            default, normal = (
                assess(counts, weights, way).classes for way in (Inference(), Inference(NORMAL))
            )
            false += (default >= HOT).any(), (np.abs(default) >= HOT).any(), (normal >= HOT).any()
        print(
            f"| {fires:,}{', skewed' * skewed} |", *(f"{share:.1%} |" for share in false / maps), flush=True
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 400)
