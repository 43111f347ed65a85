"""Formatting of numbers, counts and lists in British English.

Babel takes 60 ms to import and load its locale, so it is loaded on first use. Numbers are
formatted without it, because the prediction lookup formats them.
"""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from babel import Locale

MIN_P_VALUE = 0.001
# The last plural before any preposition and outside quotes is a noun phrase's head noun.
_PREPOSITIONS = "after|at|before|by|for|from|in|into|of|on|out|per|since|to|with"
_HEAD_NOUN = re.compile(rf"(?:(?!(?:{_PREPOSITIONS}) )[\w'-]+ |“[^”]*” )*[\w-]+(?<![isu])s(?= |$)")
_PLURAL_ENDINGS = {
    "quizzes": "quiz",
    "series": "series",
    "sses": "ss",
    "ches": "ch",
    "shes": "sh",
    "xes": "x",
    "ies": "y",
    "s": "",
}


@cache
def _load_locale() -> Locale:
    from babel import Locale

    return Locale("en", "GB")


def format_count(count: int, noun: str, plural: str | None = None) -> str:
    """Return "1 day" or "1,200 days". `plural` defaults to `noun` plus "s"."""
    is_singular = _load_locale().plural_form(count) == "one"
    return f"{count:,} {noun if is_singular else plural or f'{noun}s'}"


def format_list(items: Sequence[str]) -> str:
    """Return "a, b and c"."""
    from babel import lists

    return lists.format_list(items, locale=_load_locale())


def format_number(value: float, digits: int = 3) -> str:
    """Round `value` to `digits` significant digits, but keep its whole integer part."""
    if abs(value) >= 10 ** (digits - 1):
        return f"{value:,.0f}"
    text = f"{float(f'{value:.{digits}g}'):,.9f}".rstrip("0").rstrip(".")
    return "0" if text == "-0" else text


def format_percent(fraction: float, *, avoid_extremes: bool = False) -> str:
    """Return a whole percentage. With `avoid_extremes`, never round to 0% or 100%."""
    text = f"{fraction:.0%}"
    if avoid_extremes and 0 < fraction < 1:
        return {"0%": "under 1%", "100%": "over 99%"}.get(text, text)
    return text


def format_p_value(p_value: float, *, equals: str = "", less_than: str = "< ") -> str:
    """Return `equals` and three decimals, or `less_than` and `MIN_P_VALUE` if that is larger."""
    return f"{less_than}{MIN_P_VALUE}" if p_value < MIN_P_VALUE else f"{equals}{p_value:.3f}"


@lru_cache(maxsize=1024)
def singularize_unit(unit: str) -> str:
    """Make the head noun of `unit` singular: "earlier attempt at this course", "click per day"."""
    if (match := _HEAD_NOUN.match(unit)) is None:
        return unit
    ending = next(filter(match[0].endswith, _PLURAL_ENDINGS))
    return match[0].removesuffix(ending) + _PLURAL_ENDINGS[ending] + unit[match.end() :]
