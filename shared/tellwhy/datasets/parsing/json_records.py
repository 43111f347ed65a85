"""Reads the records of a JSON Lines file, a JSON array or a single JSON object."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from io import BytesIO
from itertools import chain
from typing import Any

import orjson
import polars as pl

from tellwhy.core.errors import InvalidInputError, TooLargeError
from tellwhy.datasets.parsing.encoding import BLOCK_BYTES, SAMPLE_BYTES, read_utf8
from tellwhy.datasets.parsing.input_files import MAX_COLUMNS, InputFile

MAX_DOCUMENT_BYTES = 64 * 10**6
MAX_TABLE_CELLS = 10**7


def has_statements(file: InputFile) -> bool:
    """Return whether `file` is JSON that begins with xAPI statements, whatever its extension."""
    if not _strip_encoding(file.first_bytes).lstrip().startswith((b"{", b"[")):
        return False
    sample = _strip_encoding(next(replace(file).read_blocks(SAMPLE_BYTES)))
    return all(key in sample for key in (b'"actor"', b'"verb"', b'"object"'))


def is_json_lines(file: InputFile) -> bool:
    """Return whether `file` begins with two objects on lines of their own, or is named as such."""
    has_suffix = file.name.lower().endswith((".jsonl", ".ndjson"))
    start = _strip_encoding(file.first_bytes)
    return has_suffix or bool(re.match(rb'\s*\{ ?".*\}\s*\n\s*\{', start))


def read_table(file: InputFile) -> pl.DataFrame:
    """Return a row of text per record and a column per key. Nested values stay JSON text."""
    columns: dict[str, list[str | None]] = defaultdict(list)
    for index, record in enumerate(read_records(file)):
        if not isinstance(record, dict):
            raise InvalidInputError(f"{file.name}, row {index + 1}: must be a JSON object.")
        keys = columns | record
        if len(keys) > MAX_COLUMNS or (index + 1) * (len(keys) or 1) > MAX_TABLE_CELLS:
            raise TooLargeError(
                f"{file.name} has over {MAX_TABLE_CELLS:,} cells or {MAX_COLUMNS:,} keys."
                " Split it, or save it as CSV."
            )
        for key in keys:
            value = record.get(key)
            if value is not None:
                value = value.strip() if isinstance(value, str) else orjson.dumps(value).decode()
            columns[key] += [None] * (index - len(columns[key])) + [value or None]
    return pl.DataFrame(columns, dict.fromkeys(columns, pl.String))


def _strip_encoding(content: bytes) -> bytes:
    """Remove a byte order mark and UTF-16's zero bytes, which leaves ASCII text readable."""
    return content.lstrip(b"\xef\xbb\xbf\xff\xfe").replace(b"\0", b"")


def read_records(file: InputFile) -> Iterator[Any]:
    """Yield each line's value, or the whole file's if its first line is not a complete value."""
    lines = enumerate(_read_lines(file), 1)
    first_number, first_line = next((item for item in lines if item[1].strip()), (1, b""))
    try:
        first_record = orjson.loads(first_line)
    except orjson.JSONDecodeError:
        document = bytearray()
        for _, line in chain([(first_number, first_line)], lines):
            document += line
            _check_document_size(file, len(document))
        yield _parse_json(file, document, first_number)
        return
    yield first_record
    yield from (_parse_json(file, line.rstrip(), number) for number, line in lines if line.strip())


def _read_lines(file: InputFile) -> Iterator[bytes]:
    partial_line = b""
    for block in read_utf8(file, BLOCK_BYTES):
        complete_lines, line_end, remainder = (partial_line + block).rpartition(b"\n")
        yield from BytesIO(complete_lines + line_end)
        _check_document_size(file, len(partial_line := remainder))
    yield partial_line


def _check_document_size(file: InputFile, size: int) -> None:
    if size > MAX_DOCUMENT_BYTES:
        raise TooLargeError(
            f"{file.name} has a JSON value of over {MAX_DOCUMENT_BYTES // 10**6} MB."
            " Export it as JSON Lines, with one complete record per line."
        )


def _parse_json(file: InputFile, content: bytes | bytearray, first_line_number: int) -> Any:
    try:
        return orjson.loads(content)
    except orjson.JSONDecodeError as error:
        raise InvalidInputError(
            f"{file.name}, line {first_line_number + error.lineno - 1}: the JSON is invalid or"
            f" truncated ({error.msg}). Export the file again."
        ) from error
