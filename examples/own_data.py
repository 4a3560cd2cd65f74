"""A table with columns of its own, and a list of towns to rank. The data is simulated."""

import numpy as np
import pandas as pd

import wfcast

rng = np.random.default_rng(0)
days = np.repeat(pd.date_range("2024-08-01", periods=6), 25)
fires = pd.DataFrame({"Dia": days.strftime("%d/%m/%Y"), "Este": rng.normal(430_000, 1500, len(days))})
fires["Norte"] = rng.normal(4_420_000, 1500, len(days)) + 700 * days.day
fires.to_csv("simulated_fires.csv", sep=";", decimal=",", index=False)
pd.DataFrame({"town": ["Near", "Far"], "lon": [-3.82, -3.4], "lat": [39.98, 40.2]}).to_csv(
    "towns.csv", index=False
)

region = "-4.5,39.5,-3,40.5"
wfcast.ingest(
    "simulated_fires.csv",
    workspace="own-data",
    region=region,
    covers=region,  # the table speaks for the whole region, not just for where it has fires
    sensor="viirs",
    crs="EPSG:25830",
    x_column="Este",
    y_column="Norte",
    date_column="Dia",
    date_order="dmy",
)
(forecast,) = wfcast.predict(workspace="own-data", assets="towns.csv")
ranked = pd.read_csv(next(file for file in forecast.files if file.suffix == ".csv"))
print("SIMULATED DATA")
print(ranked[["rank", "town", "peak_probability", "km_to_active_fire"]].to_string(index=False))
