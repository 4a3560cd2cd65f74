"""How alike a benchmark's features are: Pearson's correlation over all cells, and SSIM within each tile."""

import numpy as np
from scipy.ndimage import uniform_filter

from wfcast.features.published import BENCHMARKS
from wfcast.forecast.scores import ratio, reported
from wfcast.sources.spread_benchmarks import BenchmarkFolder

# Wang et al.'s constants for values from 0 to 1, and the side of the squares that are compared.
C1, C2, SIDE = 0.01**2, 0.03**2, 7


def similarity_matrices(folder: BenchmarkFolder) -> dict:
    """Over the training split, with the next day's fire as one more feature. Unknown cells count in no correlation."""
    features = {feature.key: feature for feature in BENCHMARKS[folder.benchmark].features}
    names = [*features, "next day's fire"]
    moments, structure, count = np.zeros((4, len(names), len(names))), np.zeros((len(names),) * 2), 0
    for sample in folder.samples(folder.split(None, None)[0]):
        # The published clipping removes such faults as a temperature of 0 K.
        planes = [np.clip(sample.raw[key], of.low, of.high) for key, of in features.items()]
        planes[-1] = np.where(planes[-1] < 0, np.nan, planes[-1] > 0)
        stack = np.array([*planes, sample.label], float)
        known, values = (
            np.isfinite(stack).reshape(len(names), -1) * 1.0,
            np.nan_to_num(stack).reshape(len(names), -1),
        )
        moments += [known @ known.T, values @ known.T, values**2 @ known.T, values @ values.T]
        structure, count = structure + ssim(stack), count + 1
    cells, sums, squares, products = moments
    variance = np.maximum(cells * squares - sums**2, 0)
    pearson = ratio(cells * products - sums * sums.T, np.sqrt(variance * variance.T))
    matrices = {"Pearson": pearson, "SSIM": structure / count}
    return {"names": names} | {
        name: [list(map(reported, row)) for row in of] for name, of in matrices.items()
    }


def ssim(planes: np.ndarray) -> np.ndarray:
    """Between every two planes, each stretched to 0..1 since their units differ. Unknown cells read as 0."""
    low, high = (extreme.reduce(planes, (1, 2), keepdims=True) for extreme in (np.fmin, np.fmax))
    planes = np.nan_to_num(ratio(planes - low, high - low))
    first, second = np.triu_indices(len(planes))

    def local(values: np.ndarray) -> np.ndarray:
        return uniform_filter(values, SIDE, axes=(1, 2))[
            :, SIDE // 2 : -(SIDE // 2), SIDE // 2 : -(SIDE // 2)
        ]

    mean = local(planes)
    covariance = (
        (local(planes[first] * planes[second]) - mean[first] * mean[second]) * SIDE**2 / (SIDE**2 - 1)
    )
    variance = covariance[first == second]
    brightness = (2 * mean[first] * mean[second] + C1) / (mean[first] ** 2 + mean[second] ** 2 + C1)
    contrast = (2 * covariance + C2) / (variance[first] + variance[second] + C2)
    matrix = np.zeros((len(planes),) * 2)
    matrix[first, second] = matrix[second, first] = (brightness * contrast).mean(axis=(1, 2))
    return matrix
