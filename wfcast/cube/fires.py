"""The fire store: one Parquet file of records in day order, with their coverage in its footer.

One file means one atomic rename, so records and coverage never disagree.
"""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from wfcast.cube.coverage import Coverage
from wfcast.errors import WfcastError
from wfcast.files import atomic

SCHEMA = pa.schema(
    {
        "day": pa.int32(),  # days since 1970, UTC
        "minute": pa.float32(),  # of the UTC day; NaN where the source has no time
        "lon": pa.float64(),
        "lat": pa.float64(),
        "sensor": pa.string(),
        "satellite": pa.string(),
        "frp": pa.float32(),  # MW
        "footprint": pa.float32(),  # km²
        "provisional": pa.bool_(),  # from a near-real-time feed
        "flagged": pa.bool_(),  # the provider says it is no vegetation fire
        "static": pa.bool_(),  # flagged, or on a known heat source: kept only to recognise later ones
        "fetched": pa.bool_(),  # and so replaced when the source revises its day
        "twin": pa.int32(),  # numbers distinct reported fires that share a place and a time
        "perimeter": pa.binary(),  # WKB in longitude and latitude, for fires that are polygons
    }
)
ROWS_PER_GROUP = 65_536


def write_fires(path: Path, records: pa.Table, coverage: Coverage) -> None:
    table = records.replace_schema_metadata({"coverage": json.dumps(coverage.to_dict())})
    with atomic(path) as draft:
        pq.write_table(table, draft, compression="zstd", row_group_size=ROWS_PER_GROUP, store_schema=True)


class FireStore:
    """A snapshot of the store: an ingest that finishes meanwhile does not change what it reads."""

    def __init__(self, path: Path) -> None:
        self._file = None
        self.coverage = Coverage()
        if path.exists():
            try:
                self._file = pq.ParquetFile(path)
            except pa.ArrowInvalid:
                raise WfcastError(
                    f"{path} is damaged. Delete it and any fetched.json, then ingest or fetch again."
                ) from None
            self.coverage = Coverage.from_dict(json.loads(self._file.metadata.metadata[b"coverage"]))

    def records(self, days: range | None = None, columns: list[str] | None = None) -> pa.Table:
        """Records, static ones included. `days` only skips row groups, so other days may come too."""
        if self._file is None:
            return SCHEMA.empty_table().select(columns or SCHEMA.names)
        spans = (self._file.metadata.row_group(group).column(0) for group in range(self._file.num_row_groups))
        wanted = [
            group
            for group, column in enumerate(spans)
            if column.num_values
            and (days is None or (column.statistics.min < days.stop and column.statistics.max >= days.start))
        ]
        return self._file.read_row_groups(wanted, columns).replace_schema_metadata()
