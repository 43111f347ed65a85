"""Buffers downloaded events in bounded memory, and returns them grouped by course."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from io import BytesIO
from os import SEEK_END
from typing import IO

import polars as pl

MAX_BUFFERED_ROWS = 500_000
BUCKET_COUNT = 32


class EventSpool:
    """Keeps the platform's ids, and spills to `file` in buckets of courses."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._id_dtypes: dict[str, pl.DataType] = {}
        self._buffer: list[pl.DataFrame] = []
        self._extents: dict[int, list[tuple[int, int]]] = defaultdict(list)

    def add_events(self, events: pl.DataFrame) -> None:
        events = events.drop_nulls(["course", "student", "activity", "time"])
        if events.is_empty():
            return
        # A course's bucket depends on the dtype of its id, so all batches must share one.
        self._id_dtypes = self._id_dtypes or {
            name: pl.Int64() if events[name].dtype.is_integer() else pl.String()
            for name in ("course", "student")
        }
        self._buffer.append(events.cast(pl.Schema(self._id_dtypes)))
        if sum(map(len, self._buffer)) > MAX_BUFFERED_ROWS:
            self._flush_buffer()

    def iter_frames(
        self, courses: Mapping[str, str], students: Mapping[str, str]
    ) -> Iterator[pl.DataFrame]:
        """Yield frames of whole courses, with ids mapped. Rows with unmapped ids are dropped."""
        mappings = {
            name: pl.DataFrame(
                [
                    pl.Series(name, list(ids), pl.String).cast(self._id_dtypes[name], strict=False),
                    pl.Series("mapped_id", list(ids.values()), pl.Categorical),
                ]
            )
            for name, ids in (("course", courses), ("student", students))
            if self._id_dtypes
        }
        for rows in self._iter_buckets():
            for name, mapping in mappings.items():
                rows = rows.join(mapping, name, maintain_order="left")
                rows = rows.with_columns(pl.col("mapped_id").alias(name)).drop("mapped_id")
            count = pl.col("count").fill_null(1) if "count" in rows.columns else pl.lit(1)
            if len(rows):
                yield rows.with_columns(count=count)

    def _flush_buffer(self) -> None:
        rows = pl.concat(self._buffer, how="diagonal_relaxed", rechunk=True)
        self._buffer = []
        buckets = rows.with_columns(bucket=pl.col("course").hash() % BUCKET_COUNT)
        parts = buckets.partition_by("bucket", as_dict=True, include_key=False)
        for (bucket,), part in parts.items():
            content = BytesIO()
            part.write_ipc(content)
            offset = self._file.seek(0, SEEK_END)
            self._extents[bucket].append((offset, self._file.write(content.getbuffer())))

    def _iter_buckets(self) -> Iterator[pl.DataFrame]:
        if self._buffer and self._extents:
            self._flush_buffer()
        if self._buffer:
            yield pl.concat(self._buffer, how="diagonal_relaxed")
        for extents in self._extents.values():
            parts = []
            for offset, size in extents:
                self._file.seek(offset)
                parts.append(pl.read_ipc(self._file.read(size)))
            yield pl.concat(parts, how="diagonal_relaxed")
