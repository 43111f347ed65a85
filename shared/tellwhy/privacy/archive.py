"""The backup file format: a tar archive whose first member is the SHA-256 of all later bytes."""

import hashlib
import lzma
import os
import tarfile
import zlib
from collections.abc import Iterator
from compression.zstd import ZstdError
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import IO, cast

CHECKSUM_MEMBER = "SHA256"
_CHUNK_BYTES = 2**20
# `tarfile` also opens an archive that the operator has compressed.
_READ_ERRORS = (tarfile.TarError, EOFError, OSError, zlib.error, lzma.LZMAError, ZstdError)


class CorruptBackupError(Exception):
    """The message names the check that failed."""


@contextmanager
def create_archive(path: Path) -> Iterator[tarfile.TarFile]:
    """Yield an archive to fill, then write its checksum and flush it to disk."""
    with path.open("w+b") as file:
        with tarfile.open(fileobj=file, mode="w") as archive:
            add_member(archive, CHECKSUM_MEMBER, bytes(tarfile.BLOCKSIZE))
            yield archive
        file.seek(2 * tarfile.BLOCKSIZE)
        checksum = _compute_checksum(file)
        file.seek(tarfile.BLOCKSIZE)
        file.write(checksum)
        file.flush()
        os.fsync(file.fileno())


def add_member(archive: tarfile.TarFile, name: str, content: bytes) -> None:
    member = tarfile.TarInfo(name)
    member.size = len(content)
    archive.addfile(member, BytesIO(content))


def verify_archive(path: Path) -> bool:
    """Raise `CorruptBackupError` unless the archive is intact. Return whether it has a checksum."""
    with path.open("rb") as file:
        try:
            with tarfile.open(fileobj=file) as archive:
                stream, members = cast(IO[bytes], archive.fileobj), archive.getmembers()
                if not members or members[0].name != CHECKSUM_MEMBER:
                    _verify_end_marker(stream, archive.offset)
                    return False
                stream.seek(tarfile.BLOCKSIZE)
                if stream.read(tarfile.BLOCKSIZE) != _compute_checksum(stream):
                    raise CorruptBackupError("its checksum does not match")
                return True
        except _READ_ERRORS:
            raise CorruptBackupError("it is not a complete tar archive") from None


def _compute_checksum(stream: IO[bytes]) -> bytes:
    """Return the hex digest of the rest of `stream`, padded to one tar block."""
    digest = hashlib.sha256()
    while chunk := stream.read(_CHUNK_BYTES):
        digest.update(chunk)
    return digest.hexdigest().encode().ljust(tarfile.BLOCKSIZE)


def _verify_end_marker(stream: IO[bytes], offset: int) -> None:
    """`tarfile` treats a missing or invalid header as the end of the archive, without an error.

    A complete archive ends in two zero blocks, padded with zeros to a multiple of the record size.
    """
    size = 2 * tarfile.BLOCKSIZE
    size += -(offset + size) % tarfile.RECORDSIZE
    stream.seek(offset)
    if stream.read(size + 1) != bytes(size):
        raise CorruptBackupError("its end-of-archive marker is missing")
