"""Opens uploads as files. Archives are streamed within size limits and never extracted."""

import io
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from isal import igzip, isal_zlib

from tellwhy.core.errors import InvalidInputError, TooLargeError

MAX_IN_MEMORY_BYTES = 10**9
# Logs compress about tenfold. An archive far above that ratio is rejected early.
MAX_COMPRESSION_RATIO, MIN_UNPACK_LIMIT_BYTES = 200, 200 * 10**6
# Above this ratio in any block, a gzip stream's size is measured before more of it is parsed.
_MAX_UNMEASURED_RATIO = 20
MAX_MEMBERS = 10_000
MAX_ARCHIVE_DEPTH = 3
MAX_COLUMNS = 2_000

_ARCHIVE_ERRORS: tuple[Any, ...] = (
    zipfile.BadZipFile,
    igzip.BadGzipFile,
    isal_zlib.error,
    zlib.error,
    EOFError,
    NotImplementedError,
)
_WORKBOOK_PARTS = {"xl/workbook.xml", "content.xml"}


@dataclass(eq=False)
class InputFile:
    """A file that can be opened repeatedly. `max_bytes` limits its unpacked size."""

    name: str
    opener: Callable[[], Any]
    max_bytes: int
    size: int
    # The path or content; None for an archive member.
    source: Path | bytes | None = field(default=None, repr=False)
    worksheet: str | None = None

    fraction_read: float = field(default=0.0, init=False)

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).name.partition(".")[0]

    @property
    def label(self) -> str:
        return f"{self.name} ({self.worksheet})" if self.worksheet else self.name

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            with self.opener() as stream:
                yield stream
        except _ARCHIVE_ERRORS as error:
            raise InvalidInputError(
                f"{self.name}: the archive is damaged or truncated. Create and upload it again."
            ) from error

    @cached_property
    def first_bytes(self) -> bytes:
        with self.open() as stream:
            return stream.read(4096)

    @cached_property
    def is_workbook(self) -> bool:
        if self.first_bytes.startswith(b"PK"):
            with self.open() as stream, zipfile.ZipFile(stream) as archive:
                return not _WORKBOOK_PARTS.isdisjoint(archive.namelist())
        return self.first_bytes.startswith(b"\xd0\xcf\x11\xe0")

    def read_blocks(self, block_bytes: int) -> Iterator[bytes]:
        unpacked_offset = packed_offset = 0
        with self.open() as stream:
            while block := stream.read(block_bytes):
                unpacked_offset += len(block)
                self.check_size(unpacked_offset)
                if isinstance(stream, igzip.IGzipFile):
                    previous_offset, packed_offset = packed_offset, stream.fileobj.tell()
                    max_ratio = min(_MAX_UNMEASURED_RATIO, self.max_bytes / self.size)
                    if len(block) > max_ratio * (packed_offset - previous_offset):
                        self.check_size(self._unpacked_size)
                self.fraction_read = (packed_offset or unpacked_offset) / self.size
                yield block

    @cached_property
    def _unpacked_size(self) -> int:
        """The decompressed size, measured up to `max_bytes`. A gzip trailer is not reliable."""
        size = 0
        with self.open() as stream:
            while size <= self.max_bytes and (block := stream.read(2**20)):
                size += len(block)
        return size

    def read_bytes(self, max_bytes: int = MAX_IN_MEMORY_BYTES) -> bytes:
        return b"".join(replace(self, max_bytes=min(self.max_bytes, max_bytes)).read_blocks(2**24))

    def check_size(self, unpacked_bytes: int) -> None:
        if unpacked_bytes > self.max_bytes:
            raise TooLargeError(
                f"{self.name} unpacks to more than {self.max_bytes / 10**6:,.0f} MB, the limit for"
                " a file of its size. Split it, or upload it as uncompressed CSV."
            )

    def check_column_count(self, column_count: int) -> None:
        if column_count > MAX_COLUMNS:
            raise TooLargeError(f"{self.label} has over {MAX_COLUMNS:,} columns. Remove some.")

    def build_format_error(self, expected_format: str) -> InvalidInputError:
        return InvalidInputError(
            f"{self.label} cannot be read as {expected_format}. Save it again as CSV in UTF-8,"
            " xlsx or Parquet."
        )


def unpack_upload(
    source: Path | bytes, name: str, max_bytes: int = MAX_IN_MEMORY_BYTES
) -> list[InputFile]:
    """Return the members of `source` if it is an archive, or else the file itself."""
    size = source.stat().st_size if isinstance(source, Path) else len(source)
    opener = partial(source.open, "rb") if isinstance(source, Path) else partial(io.BytesIO, source)
    unpack_limit = min(max_bytes, max(MIN_UNPACK_LIMIT_BYTES, MAX_COMPRESSION_RATIO * size))
    return _expand_archive(InputFile(name, opener, unpack_limit, size, source), depth=0)


def _expand_archive(file: InputFile, depth: int) -> list[InputFile]:
    if file.first_bytes.startswith(b"\x1f\x8b"):
        name = file.name.removesuffix(".gz")
        members = [InputFile(name, partial(_open_gzip, file), file.max_bytes, file.size)]
    elif file.first_bytes.startswith((b"PK\x03\x04", b"PK\x05\x06")) and not file.is_workbook:
        members = _list_zip_members(file)
    else:
        return [file]
    if depth == MAX_ARCHIVE_DEPTH:
        raise TooLargeError(f"{file.name}: archives nest over {MAX_ARCHIVE_DEPTH} deep. Unpack it.")
    files: list[InputFile] = []
    for member in members:
        files += _expand_archive(member, depth + 1)
        _check_member_count(file, len(files))
    return files


def _check_member_count(file: InputFile, count: int) -> None:
    if count > MAX_MEMBERS:
        raise TooLargeError(f"{file.name} has over {MAX_MEMBERS:,} files. Upload it in parts.")


@contextmanager
def _open_gzip(file: InputFile) -> Iterator[igzip.IGzipFile]:
    with file.open() as packed, igzip.open(packed) as stream:
        yield stream


def _list_zip_members(file: InputFile) -> list[InputFile]:
    source = file.source or file.read_bytes()
    archive = zipfile.ZipFile(io.BytesIO(source) if isinstance(source, bytes) else source)
    entries = [e for e in archive.infolist() if e.file_size and not _is_metadata_file(e.filename)]
    _check_member_count(file, len(entries))
    total_bytes = sum(entry.file_size for entry in entries)
    file.check_size(total_bytes)
    if any(entry.flag_bits & 1 for entry in entries):
        raise InvalidInputError(f"{file.name} is encrypted. Create it without a password.")

    return [
        InputFile(
            entry.filename.replace("\\", "/"),
            partial(archive.open, entry),
            max_bytes=file.max_bytes * entry.file_size // total_bytes,
            size=entry.file_size,
        )
        for entry in sorted(entries, key=lambda entry: entry.filename)
    ]


def _is_metadata_file(path: str) -> bool:
    """Return whether `path` is a hidden or lock file of macOS or Office."""
    return path.startswith("__MACOSX/") or PurePosixPath(path).name.startswith((".", "~$"))
