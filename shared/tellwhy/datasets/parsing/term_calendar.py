"""Orders an institution's term labels, and distinguishes main terms from summer sessions."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from statistics import fmean
from typing import NamedTuple

import polars as pl

from tellwhy.datasets.parsing.sheets import normalise_name
from tellwhy.datasets.parsing.timestamps import MONTH_NUMBERS, expand_year

# Season names and abbreviations, by starting month.
_SEASONS = {
    1: ("winter", "wi", "win", "w"),
    3: ("spring", "sp", "spr", "s"),
    6: ("summer", "su", "sum", "u"),
    9: ("fall", "autumn", "fa", "au", "aut", "f"),
}
_SEASON_MONTHS = {word: month for month, words in _SEASONS.items() for word in words}
# The same in other languages, without accents. German semesters begin in April and October.
_TRANSLATED_SEASONS = {
    1: "invierno hiver inverno hivern talvi vinter 冬",
    3: "primavera printemps fruhling fruhjahr fruhjahrssemester fs voorjaar var varen vartermin"
    " varterminen vt forar kevat bahar 春 봄",
    4: "sommersemester sose ss",
    6: "verano ete estate verao estiu sommer sommar zomer kesa yaz 夏 여름",
    9: "otono automne autunno outono tardor herbst herbstsemester hs herfst najaar host høst hosten"
    " hosttermin hostterminen ht efterar syksy guz 秋 가을",
    10: "wintersemester wise ws",
}
_TRANSLATED_MONTHS = {
    word: month for month, words in _TRANSLATED_SEASONS.items() for word in words.split()
}
_ORDINAL_WORDS = (
    "i one first primer primero primeiro premier primo erstes eerste 一 前",
    "ii two second segundo deuxieme secondo zweites tweede 二 後",
    "iii three third tercer tercero terceiro troisieme terzo drittes derde 三",
    "iv four fourth cuarto quarto quatrieme viertes vierde",
)
_ORDINALS = {word: n for n, words in enumerate(_ORDINAL_WORDS, 1) for word in words.split()}
# Chinese, Japanese and Korean labels have no spaces around the season.
_WORD = re.compile(r"[春夏秋冬一二三前後봄]|여름|가을|[a-zø]+")
_SHORT_YEAR = re.compile(r"(?<![0-9])[0-9]{2}(?![0-9])")
# Winter is a main term on a quarter calendar, and a short one between semesters.
_IS_MAIN_SEASON = {1: None, 6: False}
_SCHEMA = pl.Schema(
    {
        "term": pl.String(),
        "title": pl.String(),
        "order": pl.Int32(),
        "main": pl.Boolean(),
        "slot": pl.Float64(),
        "years": pl.Float64(),
    }
)


class ParsedTerm(NamedTuple):
    year: int
    season: int
    title: str
    is_main: bool | None  # None if it must be inferred from student counts
    has_known_season: bool = True


def build_calendar(student_counts: Mapping[str, int]) -> pl.DataFrame:
    """Return one row per term label in `student_counts`.

    `slot` indexes the main terms, including unattended ones; a summer session is halfway between
    two slots. `years` is the term's time as a fractional year, or null if no label has a year.
    """
    dated = {label: term for label in student_counts if (term := _parse_term(label))}
    labels = sorted(student_counts, key=_split_numbers)
    if not any(student_counts[label] for label in dated):
        # A gap in numbered terms is a term without records.
        matches = [re.fullmatch(r"(\D*)([0-9]{1,2})", label) for label in labels]
        is_numbered = all(matches) and len({match[1] for match in matches if match}) == 1
        indices = [int(m[2]) for m in matches if m] if is_numbered else range(len(labels))
        rows = [(t, _format_title(t), i, True, indices[i], None) for i, t in enumerate(labels)]
        return pl.DataFrame(rows, schema=_SCHEMA, orient="row")

    main_seasons = _find_main_seasons(dated, student_counts)
    slots = _list_slots(dated, main_seasons)
    seasons = sorted({term.season for term in dated.values()})
    # Beside dated terms, a label such as "Transfer" has credit from before the first term.
    undated = (label for label in labels if label not in dated)
    undated_rows = [(label, _format_title(label), False, -0.5, None) for label in undated]
    dated_rows = [
        (
            label,
            term.title,
            term.season in main_seasons,
            bisect_left(slots, term[:2]) - (0 if term.season in main_seasons else 0.5),
            term.year + seasons.index(term.season) / len(seasons),
        )
        for label, term in sorted(dated.items(), key=lambda item: (item[1][:2], item[0]))
    ]
    ordered = [(*row[:2], i, *row[2:]) for i, row in enumerate([*undated_rows, *dated_rows])]
    return pl.DataFrame(ordered, schema=_SCHEMA, orient="row")


def infer_calendar(terms: pl.Series, *extra_labels: pl.Series) -> pl.DataFrame:
    """Return the calendar of the records in `terms`. `extra_labels` are ordered but not counted."""
    zero_counts = {label: 0 for column in extra_labels for label in column.drop_nulls().unique()}
    return build_calendar(zero_counts | dict(terms.drop_nulls().value_counts().iter_rows()))


def find_unordered_labels(labels: Collection[str]) -> list[str]:
    """Return the labels with an unknown season word whose order relative to others matters."""
    dated = {label: term for label in labels if (term := _parse_term(label))}
    label_counts = Counter(term.year for term in dated.values())
    unknown = {label: term.year for label, term in dated.items() if not term.has_known_season}
    unordered = [label for label, year in unknown.items() if label_counts[year] > 1]
    # An unknown word with a two-digit year is undated, and would be sorted alphabetically.
    short_forms = {
        label: match[1].lower()
        for label in labels
        if label not in dated and (match := re.fullmatch(r"([^\W\d]{2,})\W*[1-9]\d", label))
    }
    return [*unordered, *(short_forms if len(set(short_forms.values())) > 1 else ())]


def _parse_term(label: str) -> ParsedTerm | None:
    text = label.lower()
    words = _WORD.findall(normalise_name(label))
    # A full word outranks an initial, and a season outranks a month.
    vocabularies = _SEASON_MONTHS, _TRANSLATED_MONTHS, MONTH_NUMBERS
    known_words = (word for names in vocabularies for word in words if word in names)
    word = min(known_words, key=_is_initial, default=None)
    if match := re.search(r"(?<![0-9])(?:19|20)[0-9]{2}", text):
        year, remainder = int(match[0]), f"{text[: match.start()]} {text[match.end() :]}"
    elif word and not _is_initial(word) and (match := _SHORT_YEAR.search(text)):
        year, remainder = expand_year(int(match[0])), ""
    else:
        return None

    without_next_year = re.sub(rf"[-/](?:{year + 1}|{(year + 1) % 100:02})(?![0-9])", "", remainder)
    spans_years = without_next_year != remainder and bool(re.search(r"\w", without_next_year))
    code = re.search(r"[0-9]{1,4}", without_next_year if spans_years else remainder)
    if word and word not in _SEASON_MONTHS:
        month = _TRANSLATED_MONTHS.get(word) or MONTH_NUMBERS[word]
        is_main = _IS_MAIN_SEASON.get(month, True) if word in _TRANSLATED_MONTHS else None
        return ParsedTerm(year + (spans_years and month < 8), month, label, is_main)
    if word and (len(word) > 1 or not code):
        month = _SEASON_MONTHS[word]
        year += spans_years and month < 9
        name = "autumn" if word.startswith("au") else _SEASONS[month][0]
        title = f"{name}{f' {code[0]}' if code else ''} {year}"
        return ParsedTerm(year, month, title, _IS_MAIN_SEASON.get(month, True))
    numbers = [_ORDINALS[word] for word in words if word in _ORDINALS]
    letters = [ord(word) for word in words if _is_initial(word)]
    seasons = [int(code[0])] if code else numbers or letters
    if not seasons and re.search(r"[^\W\d]", text):
        return ParsedTerm(year, ord(words[0][0]) if words else 0, _format_title(label), None, False)
    season = seasons[0] if seasons else 0
    is_summer = bool(re.fullmatch(r"[0-9]{4}[4-6]", text))
    return ParsedTerm(year, season, _format_title(label), False if is_summer else None)


def _is_initial(word: str) -> bool:
    return len(word) == 1 and word.isascii()


def _find_main_seasons(
    dated: Mapping[str, ParsedTerm], student_counts: Mapping[str, int]
) -> set[int]:
    """Return the main seasons: by label, or else those with at least half the top enrolment."""
    sizes, is_main = defaultdict(list), {}
    for label, term in dated.items():
        if student_counts[label]:
            sizes[term.season].append(student_counts[label])
            is_main[term.season] = term.is_main
    max_size = max(map(fmean, sizes.values()))
    return {
        season
        for season, size in sizes.items()
        if (fmean(size) >= max_size / 2 if is_main[season] is None else is_main[season])
    }


def _list_slots(dated: Mapping[str, ParsedTerm], main_seasons: set[int]) -> list[tuple[int, int]]:
    """Return the year and season of every main term, including those without records."""
    observed = sorted({term[:2] for term in dated.values() if term.season in main_seasons})
    max_terms_per_year = max(Counter(year for year, _ in observed).values(), default=0)
    has_named_seasons = any(term.is_main for term in dated.values())
    if not observed or (max_terms_per_year < len(main_seasons) and not has_named_seasons):
        return observed  # The codes vary by year, as start dates do.
    years = range(observed[0][0], observed[-1][0] + 1)
    return [(year, season) for year in years for season in sorted(main_seasons)]


def _split_numbers(label: str) -> list[str]:
    """Return a natural sort key, by which `T2` precedes `T10`."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"([0-9]+)", label)]


def _format_title(label: str) -> str:
    return label if re.search(r"term|semester|quarter", label, re.IGNORECASE) else f"term {label}"
