"""Removes one student's names, email addresses and ids from file names and messages."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import Any

PLACEHOLDER = "[erased]"
# A shorter number in a message is more likely a row number or a count than an id.
MIN_NUMERIC_ID_LENGTH = 4
# The parts of a message that quote input: a cell value, or the file name that it starts with.
_QUOTED_INPUT = re.compile(r"""(?<!\w)(?:'[^']*'|"[^"]*")|^[^:]*?\.[A-Za-z]\w+(?: \(.*?\))?""")
# Word boundaries that also hold in `ann_lee2` and `MarksAnnLee`, and in scripts without spaces.
_NAME_START, _NAME_END = r"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))", r"(?![a-z]|(?<=[A-Z])[A-Z])"
_SEPARATOR = r"(?:%20|[\W_]){0,3}"


class Redactor:
    """Matches any word of a name in quoted input, and two or more in a row in message text."""

    def __init__(self, names: Iterable[str], identifiers: Collection[str]) -> None:
        in_messages, in_input = [], []
        for identifier in sorted(identifiers, key=len, reverse=True):
            flags = "i" if "@" in identifier else ""
            escaped = re.escape(_strip_accents(identifier))
            in_input.append(f"(?<![A-Za-z0-9])(?{flags}:{escaped})(?![A-Za-z0-9])")
            if not identifier.isdigit() or len(identifier) >= MIN_NUMERIC_ID_LENGTH:
                in_messages.append(in_input[-1])
        for name in sorted(names):
            if words := re.findall(r"[^\W_]+", _strip_accents(name)):
                word = f"(?i:{'|'.join(sorted(set(words), key=len, reverse=True))})"
                # The upper bound keeps backtracking small.
                repeats = f"{{{min(len(words) - 1, 1)},{min(len(words) - 1, 7)}}}"
                in_messages.append(f"{_NAME_START}{word}(?:{_SEPARATOR}{word}){repeats}{_NAME_END}")
                in_input.append(in_messages[-1])
                in_input += [f"{_NAME_START}(?i:{w}){_NAME_END}" for w in words if len(w) > 2]
        self._message_patterns = list(map(re.compile, in_messages))
        self._input_patterns = list(map(re.compile, in_input))

    def redact_input(self, text: str) -> str:
        return _replace_matches(self._input_patterns, text)

    def redact_message(self, text: str) -> str:
        text = _QUOTED_INPUT.sub(lambda match: self.redact_input(match[0]), text)
        return _replace_matches(self._message_patterns, text)

    def redact_report(self, report: dict[str, Any]) -> dict[str, Any]:
        """Return a copy of a serialised `ImportReport` that does not mention the student."""
        name_lists = {
            field: [name for name in report[field] if self.redact_message(name) != PLACEHOLDER]
            for field in report.keys() & {"namesakes", "not_enrolled"}
        }
        files = [file | {"name": self.redact_input(file["name"])} for file in report["files"]]
        notes = [
            note
            | {"reason": self.redact_message(note["reason"])}
            | {"file": note["file"] and self.redact_input(note["file"])}
            for note in report["notes"]
        ]
        return report | name_lists | {"files": files, "notes": notes}


def _strip_accents(text: str) -> str:
    """Return one character for each character of the NFC form of `text`."""
    return "".join(
        base if (base := unicodedata.normalize("NFD", character)[0]).isascii() else character
        for character in unicodedata.normalize("NFC", text)
    )


def _replace_matches(patterns: Iterable[re.Pattern[str]], text: str) -> str:
    """Replace each run of characters that any of `patterns` matches with the placeholder."""
    stripped = _strip_accents(text)
    spans = sorted(match.span() for pattern in patterns for match in pattern.finditer(stripped))
    if not spans:
        return text
    text, parts, position = unicodedata.normalize("NFC", text), [], 0
    for start, end in spans:
        if start >= position:
            parts += [text[position:start], PLACEHOLDER]
        position = max(position, end)
    return "".join([*parts, text[position:]])
