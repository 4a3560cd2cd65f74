"""The cube, a forecast, its scores and its reasons, on the simulated island."""

from pathlib import Path

import rioxarray

import wfcast
from wfcast.sources.simulation import simulate

island = simulate(Path("simulated-island"), days=30).path
print("SIMULATED DATA")

cube = wfcast.open_cube(island)
print("Cells with fire by day:", cube.fire_viirs.where(cube.region).sum(("y", "x")).astype(int).to_numpy())

(forecast,) = wfcast.predict("2024-06-25", workspace=island)
probability = rioxarray.open_rasterio(forecast.path).squeeze()
elevation = cube.elevation.weighted(probability.fillna(0)).mean()
print(f"Mean elevation of the expected fire: {float(elevation):.0f} m")

scores = wfcast.evaluate("2024-06-25", "2024-06-27", workspace=island)
print(f"AP {scores['average_precision']:.2f}, blur {scores['baselines']['blur']['average_precision']:.2f}")

for name, cells in wfcast.explain("2024-06-25", workspace=island)["contributions"].items():
    print(f"{cells:+7.1f} cells  {name}")
