"""Reads the cells of a Parquet file as text, after measuring what they decode to."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING

import polars as pl

from tellwhy.datasets.parsing.csv_reader import strip_cells
from tellwhy.datasets.parsing.input_files import InputFile

if TYPE_CHECKING:
    from pyarrow import RecordBatch
    from pyarrow.parquet import ParquetFile

MAX_BATCH_ROWS, MAX_BATCH_CELLS, MAX_BATCH_BYTES = 500_000, 4 * 2**20, 64 * 2**20
# A cell's minimum size in CSV: one character and a separator.
_MIN_CELL_BYTES = 2


def is_parquet(file: InputFile) -> bool:
    return file.first_bytes.startswith(b"PAR1")


def read_header(file: InputFile) -> list[str]:
    with _open_parquet(file) as (table, _):
        return list(table.schema_arrow.names)


def read_batches(file: InputFile) -> Iterator[pl.DataFrame]:
    with _open_parquet(file) as (table, stream):
        total_rows, rows_read = table.metadata.num_rows, 0
        decoded_bytes = _measure_decoded_bytes(file, stream)
        batch_rows = min(
            MAX_BATCH_ROWS,
            MAX_BATCH_CELLS // max(len(table.schema_arrow), 1),
            MAX_BATCH_BYTES * total_rows // max(decoded_bytes, 1) + 1,
        )
        for batch in table.iter_batches(batch_rows) if total_rows else [table.read()]:
            frame = pl.DataFrame(batch)
            rows_read += frame.height
            file.fraction_read = rows_read / max(total_rows, 1)
            yield pl.DataFrame([_cast_to_text(column) for column in frame])


@contextmanager
def _open_parquet(file: InputFile) -> Iterator[tuple[ParquetFile, IO[bytes]]]:
    import pyarrow
    import pyarrow.parquet

    with file.open() as stream:
        try:
            table = pyarrow.parquet.ParquetFile(stream)
            file.check_column_count(len(table.schema_arrow))
            if any(pyarrow.types.is_nested(column.type) for column in table.schema_arrow):
                raise file.build_format_error("a Parquet table of plain values")
            yield table, stream
        except (pyarrow.ArrowException, OSError, pl.exceptions.PolarsError) as error:
            raise file.build_format_error("a Parquet table of plain values") from error


def _cast_to_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_float():
        # pandas writes an integer column with nulls, such as ids, as floats.
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if column.dtype.is_integer():
        return column.cast(pl.String)
    return strip_cells(column.cast(pl.String).to_frame()).to_series()


def _measure_decoded_bytes(file: InputFile, stream: IO[bytes]) -> int:
    """Return the decoded size in bytes. Raise `TooLargeError` once it exceeds `file.max_bytes`."""
    from pyarrow.parquet import ParquetFile

    metadata = ParquetFile(stream).metadata
    chunks = [
        (group_index, metadata.schema.column(index), metadata.row_group(group_index).column(index))
        for group_index in range(metadata.num_row_groups)
        for index in range(metadata.num_columns)
    ]
    file.check_size(sum(chunk.total_uncompressed_size for *_, chunk in chunks))
    total_bytes: int = sum(
        max(column.length, _MIN_CELL_BYTES) * chunk.num_values for _, column, chunk in chunks
    )
    file.check_size(total_bytes)
    for group_index, column, chunk in chunks:
        if column.physical_type != "BYTE_ARRAY":
            continue
        if any(encoding.startswith("DELTA") for encoding in chunk.encodings):
            # Values share prefixes, so each can be as long as the whole chunk.
            batch_rows = max(MAX_BATCH_BYTES // max(chunk.total_uncompressed_size, 1), 1)
            reader = ParquetFile(stream, metadata=metadata)
        else:
            # Dictionary indexes give the values' lengths without a copy of each value.
            batch_rows = 2**20
            reader = ParquetFile(stream, metadata=metadata, read_dictionary=[column.path])
        for batch in reader.iter_batches(batch_rows, [group_index], [column.path]):
            total_bytes += _measure_values(batch)
            file.check_size(total_bytes)
    return total_bytes


def _measure_values(batch: RecordBatch) -> int:
    from pyarrow import DictionaryArray

    values = batch.column(0)
    if not isinstance(values, DictionaryArray):
        return int(batch.nbytes)
    lengths = pl.Series(values.dictionary).cast(pl.Binary).bin.size().cast(pl.Int64)
    return int(lengths.gather(pl.Series(values.indices)).sum())
