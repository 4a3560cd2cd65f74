"""Putting files of fires into a workspace: what lies on its grid, with the days and places that each covers."""

import logging
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
from shapely import Geometry

from wfcast.cube.coverage import Span, Status
from wfcast.cube.screening import add_fires
from wfcast.cube.sensors import FIRE_KINDS
from wfcast.cube.workspace import Workspace
from wfcast.days import Limits
from wfcast.errors import WfcastError
from wfcast.geo.cells import locate, to_grid_crs
from wfcast.geo.grids import project_onto
from wfcast.geo.regions import Region
from wfcast.sources.file_coverage import Claim, file_spans, likely_area
from wfcast.sources.fire_files import FireFile

log = logging.getLogger(__name__)


@dataclass
class Ingested:
    """What an ingest did. For fires, `added` and the counts in `dropped` sum to the rows read."""

    workspace: Path
    added: int
    dropped: dict[str, int]
    layer: str | None = None
    # Days of these files that count as unknown in some or all of the region, by status.
    unknown: dict[str, list[int]] = field(default_factory=dict)
    sensors: list[str] = field(default_factory=list)
    # What `dropped` counts.
    counted: str = "rows"


def spans_of(
    files: list[FireFile], limits: Limits, looked: Geometry | None, region: Region
) -> list[list[Span]]:
    """Each file's coverage. `looked` is where the user says that they all did."""
    return [
        file_spans(file.records, Claim(own, looked or likely_area(file.records, region.outline)), file.name)
        for file, own in zip(files, _with_whole_days(files, limits), strict=True)
    ]


def _with_whole_days(files: list[FireFile], limits: Limits) -> list[Limits]:
    """Each file's limits. Of a feed that is saved a day to a file, a day is whole if the next one follows."""
    held = [
        (frozenset(of.satellite.unique()), int(of.day.min()), int(of.day.max()))
        for of in (file.records for file in files)
    ]
    firsts = {(satellites, first) for satellites, first, _ in held}
    return [
        replace(limits, last=last)
        if not limits and first == last and (satellites, last + 1) in firsts
        else limits
        for satellites, first, last in held
    ]


def store_fires(workspace: Workspace, files: list[FireFile], spans_by_file: list[list[Span]]) -> Ingested:
    """Store what the files hold of the workspace's grid and of the days that their spans cover."""
    dropped: Counter[str] = Counter()
    kept, spans, outside = [], [], []
    for file, lonlat_spans in zip(files, spans_by_file, strict=True):
        areas = {area: project_onto(area, workspace.grid) for area in {span.area for span in lonlat_spans}}
        on_grid = [replace(span, area=areas[span.area]) for span in lonlat_spans if areas[span.area].area > 0]
        spans += on_grid
        kept.append(_select(file, workspace, lonlat_spans, dropped))
        if not on_grid:
            box = ",".join(f"{edge:.1f}" for edge in lonlat_spans[0].area.bounds)
            outside.append(f"{file.name} covers {box}, which is outside {workspace.region.name}.")
            # A neighbour's file may come along in a folder. One that only seems to be elsewhere must not be lost.
            if len(outside) == len(files) or _is_mirrored(file, workspace):
                raise WfcastError(
                    f"{outside[-1]} Check --region, and that its coordinates are not swapped or unsigned."
                )
    for notice in outside:
        log.warning(notice)

    added, screened = add_fires(workspace, pd.concat(kept, ignore_index=True), spans)
    coverage = workspace.fires().coverage
    sensors = sorted({span.sensor for span in spans})
    unknown = {
        str(status): sorted(
            {day for span in spans if span.status == status for day in span.days}
            & {day for sensor in sensors for day in coverage.of(sensor).lacking(workspace.outline, status)}
        )
        for status in (Status.PARTIAL, Status.GAP)
    }
    return Ingested(workspace.path, added, dict(dropped + screened), unknown=unknown, sensors=sensors)


def _is_mirrored(file: FireFile, workspace: Workspace) -> bool:
    """Whether its fires would lie on the grid with their signs changed, or their coordinates swapped."""
    lon, lat = file.records[["lon", "lat"]].to_numpy().T
    readings = ((-lon, lat), (lon, -lat), (-lon, -lat), (lat, lon))
    with np.errstate(invalid="ignore"):  # most readings lie nowhere
        return any(
            locate(*to_grid_crs(*place, workspace.grid), workspace.grid)[2].any() for place in readings
        )


def _select(file: FireFile, workspace: Workspace, spans: list[Span], dropped: Counter[str]) -> pd.DataFrame:
    records = file.records
    first, last = min(span.days[0] for span in spans), max(span.days[-1] for span in spans)
    *_, on_grid = locate(
        *to_grid_crs(records.lon.to_numpy(), records.lat.to_numpy(), workspace.grid), workspace.grid
    )
    keep = pd.Series(True, records.index)
    dropped.update(file.dropped)
    for reason, wanted in {
        "neither MODIS nor VIIRS": records.sensor.isin(FIRE_KINDS),
        "outside --start and --end": records.day.between(first, last),
        "outside the region": on_grid,
    }.items():
        dropped[reason] += int((keep & ~wanted).sum())
        keep &= wanted
    return records[keep]
