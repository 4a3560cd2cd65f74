"""The record of which days and places a model has seen, so that no score on them passes for a test."""

from typing import Any

import shapely

from wfcast.days import day_number, describe, runs
from wfcast.forecast.card import SpreadCard
from wfcast.forecast.splits import Dataset
from wfcast.geo.cells import to_lonlat
from wfcast.geo.shapes import lonlat_box, lonlat_extent


def describe_data(datasets: list[Dataset]) -> list[dict[str, Any]]:
    described = []
    for dataset in datasets:
        fires = dataset.fires
        lon, lat = to_lonlat(fires.x, fires.y, dataset.workspace.grid)
        described.append(
            {
                "region": dataset.workspace.region.name,
                "sensor": dataset.sensor,
                "fire_cells": len(fires),
                "bounds": ",".join(f"{edge:.2f}" for edge in lonlat_extent(lon, lat)),
                "days": " ".join(map(describe, runs(dataset.days))),
            }
        )
    return described


def records_seen(card: SpreadCard) -> list[dict[str, Any]]:
    records = [
        record for key in ("inherited", "data", "calibrated_on") for record in card.training.get(key, [])
    ]
    return [record for at, record in enumerate(records) if record not in records[:at]]


def days_seen(card: SpreadCard, outline: shapely.Geometry) -> set[int]:
    """Days whose fires in this longitude/latitude outline taught or tuned the model, through any sensor."""
    return {
        day
        for record in records_seen(card)
        if lonlat_box(*map(float, record["bounds"].split(","))).intersects(outline)
        for run in record["days"].split()
        for day in range(day_number(run[:10]), day_number(run[-10:]) + 1)
    }
