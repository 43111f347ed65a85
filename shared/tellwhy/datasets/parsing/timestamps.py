"""Parses dates and times, and converts them to UTC and to course days."""

import re
from collections.abc import Iterable
from dataclasses import replace
from datetime import date, timedelta
from statistics import median

import polars as pl

from tellwhy.core.errors import InvalidInputError
from tellwhy.datasets.parsing.numbers import NULL_MARKERS
from tellwhy.datasets.parsing.sheets import Sheet, normalise_name

# English, Spanish, French, German, Italian, Portuguese and Dutch.
_MONTH_NAMES = [
    "january enero janvier januar gennaio janeiro januari janner",
    "february febrero fevrier februar febbraio fevereiro februari",
    "march marzo mars marz marco maart mrt",
    "april abril avril aprile",
    "may mayo mai maggio maio mei",
    "june junio juin juni giugno junho",
    "july julio juillet juli luglio julho",
    "august agosto aout augustus",
    "september septiembre septembre settembre setembro",
    "october octubre octobre oktober ottobre outubro",
    "november noviembre novembre novembro",
    "december diciembre decembre dezember dicembre dezembro",
]
MONTH_NUMBERS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in (3, 4, None)
}
_CLOCK_PATTERN = (
    r"(?i)^(?<h>\d{1,2}):(?<m>\d{1,2})(?::(?<s>\d{1,2}(?:[.,]\d+)?))?\s*(?:(?<half>[ap])\.?\s?m\.?)?"
    r"\s*(?:uhr|h)?(?<utc>z|utc|gmt)?\s*(?:(?<sign>[+-])(?<oh>\d{1,2}):?(?<om>\d{2})?)?$"
)
_SHORT_DATE = r"^(\d\d\D\s?\d\d?\D\s?\d\d?)(?:\D|$)"
_MID_COURSE_DAY = 60
# A date without a year is its first occurrence from this many days before the course's start.
_MAX_LEAD_DAYS = 60
_VALID_YEARS = range(1970, 2200)
_EXCEL_EPOCH_OFFSET_DAYS = 25_569
_UTC_TIME = (pl.col("naive") - pl.duration(minutes="offset")).dt.replace_time_zone("UTC")


def read_times(sheet: Sheet, column: str, starts_on: pl.Series, zones: pl.Series) -> pl.Series:
    """Return UTC times. `starts_on` and `zones` supply each row's missing year and time zone."""
    parts = _parse_timestamps(sheet, column, starts_on).with_columns(zone=zones.fill_null("UTC"))
    time = pl.lit(None, pl.Datetime("us", "UTC"))
    for zone in parts["zone"].unique():
        converted = convert_to_utc(pl.col("naive"), zone)
        time = pl.when(pl.col("zone") == zone).then(converted).otherwise(time)
    sheet.source.has_naive_times |= parts["offset"].count() < parts["naive"].count()
    return parts.select(pl.coalesce(_UTC_TIME, time).alias(column)).to_series()


def read_dates(
    sheet: Sheet, column: str, starts_on: pl.Series | None = None, zones: pl.Series | None = None
) -> pl.Series:
    """Return dates. A time with a UTC offset is first converted to its row's zone in `zones`."""
    null_dates = sheet.repeat_value(None).cast(pl.Date)
    parts = _parse_timestamps(sheet, column, null_dates if starts_on is None else starts_on)
    day = pl.col("naive").dt.date()
    if zones is not None and parts["offset"].count():
        parts = parts.with_columns(zone=zones)
        for zone in zones.drop_nulls().unique():
            local_date = _UTC_TIME.dt.convert_time_zone(zone).dt.date()
            day = pl.coalesce(pl.when(pl.col("zone") == zone).then(local_date), day)
    return parts.select(day.alias(column)).to_series()


def compute_course_day(time: pl.Expr, starts_on: date | None, zone: str | None) -> pl.Expr:
    local = time.dt.convert_time_zone(zone or "UTC").dt.date()
    return (local - pl.lit(starts_on, pl.Date)).dt.total_days().cast(pl.Int32)


def convert_to_utc(naive_time: pl.Expr, zone: str) -> pl.Expr:
    def convert_time(time: pl.Expr) -> pl.Expr:
        local = time.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        return local.dt.convert_time_zone("UTC")

    # A time in the daylight saving gap is shifted forward by one hour.
    return pl.coalesce(convert_time(naive_time), convert_time(naive_time + pl.duration(hours=1)))


def expand_year(year: int) -> int:
    """Convert a two-digit year to one from 1970 to 2069."""
    return year if year >= 100 else year + (2000 if year < 70 else 1900)


def _parse_timestamps(sheet: Sheet, column: str, starts_on: pl.Series) -> pl.DataFrame:
    """Return each cell's `naive` time, and its UTC `offset` in minutes if it has one."""
    _infer_year_first(sheet, column, starts_on)
    cells = sheet.read_text(column).replace(["-", "?", "NA", *NULL_MARKERS], None)
    if cells.count() and cells.drop_nulls().str.contains(r"^(\d{5}|\d{9,13})([.,]\d+)?$").all():
        parts = _parse_epoch_values(cells.str.replace(",", ".").cast(pl.Float64))
    else:
        frame = _split_date_and_clock(cells).with_columns(start=starts_on)
        # A log has few distinct dates and clock times, so each is parsed once.
        dates = frame.select("date", "start").drop_nulls("date").unique(maintain_order=True)
        if sheet.source.file.is_workbook:
            _check_partial_conversion(sheet, column, dates["date"])
        order = _resolve_date_order(sheet, column, dates["date"])
        days = [_parse_date(sheet.name, text, order, start) for text, start in dates.rows()]
        dates = dates.with_columns(day=pl.Series(days, dtype=pl.Date))
        parts = (
            frame.join(dates, ["date", "start"], "left", nulls_equal=True, maintain_order="left")
            .join(_parse_clocks(frame["clock"].unique()), "clock", "left", maintain_order="left")
            .select("offset", naive=pl.col("day").cast(pl.Datetime("us")) + pl.col("elapsed"))
        )
    is_valid = parts["naive"].dt.year().is_in(_VALID_YEARS).fill_null(False)
    problem = "is not a date. Write it like 2026-09-17 21:40, or set `date_order`"
    sheet.raise_on_invalid_rows(cells.is_not_null() & ~is_valid, column, problem)
    return parts


def _parse_epoch_values(values: pl.Series) -> pl.DataFrame:
    """Parse spreadsheet days, Unix seconds or Unix milliseconds, distinguished by magnitude."""
    value = pl.col(values.name)
    days = pl.when(value < 1e5).then(((value - _EXCEL_EPOCH_OFFSET_DAYS) * 86_400).round())
    seconds = days.when(value < 1e11).then(value).otherwise(value / 1000)
    return values.to_frame().select(
        offset=pl.when(value >= 1e5).then(0),
        naive=(seconds * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us")),
    )


def _split_date_and_clock(cells: pl.Series) -> pl.DataFrame:
    parts = cells.str.replace(r"\d{1,2}:\d", "\0$0").str.splitn("\0", 2).struct.unnest()
    return parts.select(date=pl.nth(0), clock=pl.nth(1).fill_null("0:0"))


def _parse_clocks(clocks: pl.Series) -> pl.DataFrame:
    parts = clocks.str.extract_groups(_CLOCK_PATTERN).struct.unnest().with_columns(clock=clocks)
    hour, minute = pl.col("h").cast(int), pl.col("m").cast(int)
    second = pl.col("s").str.replace(",", ".").cast(float).fill_null(0)
    meridiem = pl.col("half").str.to_lowercase()
    max_hour = pl.when(meridiem.is_null()).then(23).otherwise(12)
    is_valid = (hour <= max_hour) & (minute < 60) & (second < 61)
    hour = pl.when(meridiem.is_null()).then(hour).otherwise(hour % 12 + 12 * (meridiem == "p"))
    offset = pl.col("oh").cast(int) * 60 + pl.col("om").cast(int).fill_null(0)
    elapsed = (((hour * 60 + minute) * 60 + second) * 1e6).round().cast(pl.Int64)
    return parts.select(
        "clock",
        elapsed=pl.when(is_valid).then(elapsed).cast(pl.Duration("us")),
        offset=pl.coalesce(
            offset * pl.col("sign").replace_strict({"+": 1, "-": -1}, default=None),
            pl.when(pl.col("utc").is_not_null()).then(0),
        ),
    )


def _tokenize_date(text: str) -> tuple[list[str], int | None]:
    """Return a date's numbers, and its month if that is a word."""
    words = re.findall(r"[a-z]+", normalise_name(text))
    months = [MONTH_NUMBERS[word] for word in words if word in MONTH_NUMBERS]
    digits = re.findall(r"[0-9]+", text)
    if len(digits) == 1 and len(digits[0]) == 8:
        digits = [digits[0][:4], digits[0][4:6], digits[0][6:]]
    # A weekday comes first, and may look like a month: "mar., 5 mayo".
    return [number[:9] for number in digits], months[-1] if months else None


def _list_day_month_pairs(texts: Iterable[str]) -> list[tuple[int, int, str]]:
    """Return the first two numbers and the text of each date that depends on `date_order`."""
    tokens = ((text, *_tokenize_date(text)) for text in texts)
    return [
        (int(digits[0]), int(digits[1]), text)
        for text, digits, month in tokens
        if not month and len(digits) in (2, 3)
        if len(digits[0]) < 4 and int(digits[0]) != int(digits[1])
    ]


def _detect_date_order(texts: Iterable[str]) -> str | None:
    pairs = _list_day_month_pairs(texts)
    return next(("dmy" if a > 12 else "mdy" for a, b, _ in pairs if (a > 12) != (b > 12)), None)


def _check_partial_conversion(sheet: Sheet, column: str, texts: pl.Series) -> None:
    """Reject a column in which a spreadsheet has converted only the dates valid in its order."""
    converted = texts.str.extract(r"^\d{4}-\d\d-(\d\d)").drop_nulls().cast(int)
    unconverted = [max(a, b) for a, b, _ in _list_day_month_pairs(texts)]
    if unconverted and min(unconverted) > 12 and len(converted) and (converted <= 12).all():
        problem = (
            "may have its day and month swapped: a spreadsheet has converted only the dates that"
            " fit either order. Import the export as it was downloaded"
        )
        is_converted = sheet.read_text(column).str.contains(r"^\d{4}-")
        sheet.raise_on_invalid_rows(is_converted, column, problem)


def _infer_year_first(sheet: Sheet, column: str, starts: pl.Series) -> None:
    """Set `date_order` to ymd if that puts dates such as 26/03/16 nearest to the course."""
    text = sheet.read_text(column)
    if sheet.source.date_order or not text.drop_nulls().head(1).str.contains(_SHORT_DATE).any():
        return
    dates = pl.DataFrame({"date": text.str.extract(_SHORT_DATE), "start": starts})
    dates = dates.drop_nulls().unique()
    date_texts = dates["date"].str.replace_all(r"\D+", "-")
    distances = {}
    for order in ("dmy", "mdy", "ymd"):
        parsed = date_texts.str.to_date("-".join(f"%{part}" for part in order), strict=False)
        if len(parsed) and not parsed.has_nulls():
            days = (parsed - dates["start"]).dt.total_days().to_list()
            distances[order] = median(abs(day - _MID_COURSE_DAY) for day in days)
    if distances and min(distances, key=distances.__getitem__) == "ymd" and distances["ymd"] < 365:
        sheet.source.date_order = "ymd"


def _resolve_date_order(sheet: Sheet, column: str, texts: pl.Series) -> str:
    """Return the file's date order, which an unambiguous date in any column determines."""
    source = sheet.source
    source.date_order = source.date_order or _detect_date_order(texts)
    ambiguous = [text for a, b, text in _list_day_month_pairs(texts) if max(a, b) <= 12]
    if source.date_order or not ambiguous:
        return source.date_order or "dmy"
    for batch in replace(source, on_rows=int).read_batches():
        for cells in batch.frame:
            date_cells = cells.filter(cells.str.contains(r"^\d{1,2}[/.-]\d{1,2}[/.-]\d\d"))
            dates = _split_date_and_clock(date_cells)["date"].unique()
            source.date_order = source.date_order or _detect_date_order(dates)
    # Dates with dots are always day first.
    if not source.date_order and not all(re.match(r"\d+\.\s?\d+\.", text) for text in ambiguous):
        is_ambiguous = sheet.read_text(column).str.starts_with(ambiguous[0])
        row = sheet.row_numbers.filter(is_ambiguous)[0]
        raise InvalidInputError(
            f"{sheet.name}, row {row}: dates such as {ambiguous[0].strip(', T')} could be day first"
            " or month first. Set `date_order` to dmy or mdy."
        )
    return source.date_order or "dmy"


def _parse_date(file: str, text: str, order: str, starts_on: date | None) -> date | None:
    digits, month = _tokenize_date(text)
    if month:
        order = "yd" if digits and len(digits[0]) == 4 else "dy"
    elif digits and len(digits[0]) == 4:
        order = "ymd"
    elif len(digits) == 2:
        order = order.replace("y", "")
    fields = {"m": month} | dict(zip(order, map(int, digits), strict=False))
    day, month, year = fields.get("d"), fields.get("m"), fields.get("y")
    if not day or not month or len(digits) > len(order):
        return None
    if year is not None:
        return _build_date(expand_year(year), month, day)
    if not starts_on:
        raise InvalidInputError(
            f"{file}: dates such as {text.strip(', ')!r} have no year. Set `starts_on` to the"
            " course's first day."
        )
    earliest = starts_on - timedelta(_MAX_LEAD_DAYS)
    candidates = (_build_date(year, month, day) for year in (earliest.year, earliest.year + 1))
    return next((value for value in candidates if value and value >= earliest), None)


def _build_date(year: int, month: int, day: int) -> date | None:
    try:
        return date(year, month, day)
    except ValueError:
        return None
