"""Reads a column of final grades: numbers, letters, or words for pass and fail."""

import re
from dataclasses import replace
from math import inf

import polars as pl

from tellwhy.datasets.parsing import numbers
from tellwhy.datasets.parsing.sheets import Sheet, normalise_name

_PASS_WORDS = (
    "p pass passed s satisfactory cr merit distinction aprobado apto admis valide bestanden"
    " superato aprovado voldoende"
)
_FAIL_WORDS = (
    "f fx fail failed u unsatisfactory nc np no_pass not_passed w wf withdrawn suspenso no_apto"
    " ajourne nicht_bestanden non_superato reprovado onvoldoende"
)
_UNDECIDED_WORDS = "i inc incomplete ip au"
# An infinite value is above or below every pass mark.
_WORD_VALUES: dict[str, float | None] = {
    word: value
    for words, value in ((_PASS_WORDS, inf), (_FAIL_WORDS, -inf), (_UNDECIDED_WORDS, None))
    for word in words.split()
}
_LETTER = re.compile(r"([A-E])\s?([+*]?)([-−–]?)")


def rank_letter(grade: str) -> float | None:
    """Return a number that orders the letter grades from E- to A+, or None for other text."""
    match = _LETTER.fullmatch(grade.upper())
    return 3.0 * "EDCBA".index(match[1]) + len(match[2]) - len(match[3]) if match else None


def read_grades(sheet: Sheet, column: str, uses_letters: bool) -> pl.DataFrame:
    """Return each row's numeric `score`, the `value` to compare with a pass mark, and `is_blank`.

    If `uses_letters` is true, the pass mark is a letter and `value` is a letter's rank.
    """
    text = sheet.read_text(column)
    distinct = text.drop_nulls().unique().to_list()
    words = {cell: normalise_name(cell) for cell in distinct}
    values = {cell: _WORD_VALUES[word] for cell, word in words.items() if word in _WORD_VALUES}
    ranks = {cell: rank for cell in distinct if (rank := rank_letter(cell)) is not None}
    if not uses_letters:
        problem = "is a letter grade. Set `pass_mark` to the lowest letter that passes, such as C"
        sheet.raise_on_invalid_rows(text.is_in(list(ranks)), column, problem)
    values |= ranks
    numeric_cells = text.replace(list(values), None)
    if uses_letters:
        problem = (
            "is not a letter grade from A to F, as `pass_mark` is. Correct either, or map the"
            " grades to pass and fail with a `mapping`"
        )
        is_other = ~numbers.is_missing_marker(numeric_cells)
        sheet.raise_on_invalid_rows(is_other, column, problem)
    score = replace(sheet, frame=sheet.frame.with_columns(numeric_cells)).read_numbers(column)
    value = text.replace_strict(values, default=None, return_dtype=pl.Float64)
    is_blank = text.is_in(numbers.DASHES).fill_null(True)
    return pl.DataFrame({"score": score, "value": value.fill_null(score), "is_blank": is_blank})
