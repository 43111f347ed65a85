"""Converts text files to UTF-8."""

import codecs
from collections.abc import Iterable, Iterator
from itertools import chain

from tellwhy.core.errors import InvalidInputError
from tellwhy.datasets.parsing.input_files import InputFile

BLOCK_BYTES, SAMPLE_BYTES = 16 * 2**20, 2**18
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_utf8(file: InputFile, block_bytes: int) -> Iterator[bytes]:
    """Yield UTF-8 blocks without a byte order mark, with bare CR line ends converted to LF."""
    blocks = _convert_to_utf8(file, file.read_blocks(block_bytes))
    first_block = next(blocks, b"").removeprefix(codecs.BOM_UTF8)
    sample = first_block[:SAMPLE_BYTES]
    has_cr_line_ends = sample.count(b"\r") > 2 * sample.count(b"\n")
    for block in chain([first_block], blocks):
        if b"\0" in block:
            raise file.build_format_error("text: it is binary, or UTF-16 without a byte order mark")
        yield block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if has_cr_line_ends else block


def _convert_to_utf8(file: InputFile, blocks: Iterable[bytes]) -> Iterator[bytes]:
    decoder = None
    for block in blocks:
        if not decoder and not block.isascii():
            decoder = codecs.getincrementaldecoder(_detect_encoding(file, block))()
        try:
            yield decoder.decode(block).encode() if decoder else block
        except UnicodeError as error:
            raise file.build_format_error("text in one encoding") from error
    if decoder and decoder.getstate()[0]:
        raise InvalidInputError(
            f"{file.label}: the file is truncated inside a character of its last row."
            " Export it again."
        )


def _detect_encoding(file: InputFile, block: bytes) -> str:
    from charset_normalizer import from_bytes

    # A full or truncated block may end inside a character. A line break is never inside one.
    end = block.rfind(b"\n") + 1
    if block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        end = end // 2 * 2
    elif len(block) < SAMPLE_BYTES and block[:end].isascii():
        end = 0
    # Statistical detection misclassifies rare names in UTF-8 as Windows-1252. With a sample of
    # one byte, the first encoding that decodes the whole block is selected.
    best = from_bytes(block[: end or None], steps=1, chunk_size=1, cp_isolation=_ENCODINGS).best()
    if best is None:
        raise file.build_format_error("text")
    return best.encoding
