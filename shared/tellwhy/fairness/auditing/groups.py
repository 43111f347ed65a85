"""Group membership, and the gaps in error rates between a group and all other students."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import polars as pl

from tellwhy.core.errors import InvalidInputError
from tellwhy.core.privacy_limits import MIN_GROUP_SIZE
from tellwhy.datasets.parsing.sheets import normalise_name
from tellwhy.datasets.profile import Profile
from tellwhy.datasets.tables import TABLES, Tables
from tellwhy.stats.intervals import Rate

MAX_QUANTITY_GROUPS, MAX_CODE_GROUPS = 12, 40
# Whether an integer attribute is a quantity, by a word of its name. The first match decides.
QUANTITY_BY_NAME = {
    r"\w*(code|codigo|codice)|cod|cd|id|key|group|category|type|band": False,
    r"age|edad|eta|idade|alter|leeftijd|score|mark|grade|gpa|point|punkte|nota|credit|ects|count"
    r"|total|attempt|absence|income|salary|distance|km|mile|minute|hour|day|week|month|year|rank"
    r"|percent|percentile|pct|index|size|^num|^number|^n": True,
    r"ethnicity|race|nationality|country|region|district|zip|language|religion|school|campus"
    r"|department|major|program|programme|occupation": False,
}
SYNONYMS = {"f": "female", "m": "male", "y": "yes", "true": "yes", "n": "no", "false": "no"}
CROSS_SEPARATOR = " × "


def join_attributes(
    rows: pl.DataFrame, tables: Tables, profile: Profile, extra_names: Sequence[str] = ()
) -> pl.DataFrame:
    """Return the sensitive attributes and `extra_names` of each course and student in `rows`."""
    excluded = set(profile.usable_attributes) - set(extra_names)
    joined = rows.select("course", "student")
    for name in ("enrolments", "students"):
        table = TABLES[name]
        frame = tables.get(name, table.create_empty())
        extras = table.list_extra_columns(frame)
        extras = [c for c in extras if c not in excluded and c not in joined.columns]
        # A survey's score would duplicate its groups.
        survey_scores = {f"{c}_score" for c in extras} - set(extra_names)
        # Label before the join, so that a score's mean does not depend on `rows`.
        labels = (label_groups(frame[c]) for c in extras if c not in survey_scores)
        frame = frame.select(*table.key, *labels)
        joined = joined.join(frame, on=table.key, how="left", maintain_order="left")
    return joined.drop("course", "student")


def split_at_mean(score: pl.Series) -> pl.Series:
    return (score < score.mean()).replace_strict({True: "low", False: "high"}).alias(score.name)


def label_groups(attribute: pl.Series) -> pl.Series:
    """Return each row's group: `low` or `high` for a quantity, else the most frequent spelling."""
    text = attribute.cast(pl.String).str.strip_chars().replace("", None)
    numbers = text.cast(pl.Float64, strict=False)
    has_leading_zeros = text.str.contains(r"^0\d").any()
    if numbers.null_count() == text.null_count() and not has_leading_zeros:
        if _is_quantity(numbers := numbers.fill_nan(None)):
            return split_at_mean(numbers)
        return numbers.cast(pl.String).str.strip_suffix(".0")
    spellings = text.drop_nulls().rename("value").value_counts()
    values = spellings.sort("count", "value", descending=[True, False])["value"]
    preferred: dict[str, str] = {}
    mapping = {value: preferred.setdefault(_fold_spelling(value), value) for value in values}
    return text.replace(mapping)


def normalise_attribute(attribute: pl.Series) -> pl.Series:
    """Return group labels for text and for integer codes, and other numbers unchanged."""
    is_number = attribute.dtype.is_numeric() and _classify_name(attribute.name) is not False
    is_numeric = is_number or _is_quantity(attribute.cast(pl.Float64, strict=False))
    return attribute if is_numeric else label_groups(attribute)


def _is_quantity(numbers: pl.Series) -> bool:
    """Return whether to band `numbers`. Integers are codes, subject to their name and count."""
    values = numbers.drop_nulls().unique()
    if len(values) <= MAX_QUANTITY_GROUPS:
        return False
    if (values != values.round()).any():
        return True
    is_quantity = _classify_name(numbers.name)
    return len(values) > MAX_CODE_GROUPS if is_quantity is None else is_quantity


def _classify_name(name: str) -> bool | None:
    """Return True for the name of a quantity, False for that of a code, and None if unknown."""
    text = normalise_name(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).replace("_", " ")
    for words, is_quantity in QUANTITY_BY_NAME.items():
        if re.search(rf"\b({words})s?\b", text):
            return is_quantity
    return None


def _fold_spelling(value: str) -> str:
    """Ignore case, accents, spaces and hyphens within words. Signs, as in `A+` or `<35`, count."""
    folded = unicodedata.normalize("NFKD", value).casefold()
    folded = re.sub(r"[\u0300-\u036f]|\s|(?<=[^\W\d])[-_](?=[^\W\d])|\.$", "", folded)
    return SYNONYMS.get(folded, folded)


def get_group_labels(attributes: pl.DataFrame, name: str) -> pl.Series:
    if name not in attributes.columns:
        available = ", ".join(attributes.columns[:50]) or "none; import one, or upload a survey"
        raise InvalidInputError(f"There is no attribute `{name}`. The attributes are: {available}.")
    return label_groups(attributes[name])


def list_common_values(values: pl.Series) -> list[str]:
    """Return the values that are frequent enough to be listed without identifying a student."""
    counts = values.drop_nulls().rename("value").value_counts()
    return sorted(counts.filter(pl.col("count") >= MIN_GROUP_SIZE)["value"])


def compute_membership(
    attributes: pl.DataFrame, attribute: str, group: Sequence[str]
) -> np.ndarray:
    """Return 1 for a row in `group`, 0 for one outside it, and NaN if `attribute` is null."""
    values = get_group_labels(attributes, attribute)
    spellings = {_fold_spelling(value): value for value in values.drop_nulls().unique()}
    if unknown := sorted(value for value in set(group) if _fold_spelling(value) not in spellings):
        raise InvalidInputError(
            f"No student has `{attribute}` of {', '.join(unknown)}. "
            f"Choose `group` from: {', '.join(list_common_values(values)[:50])}."
        )
    member = values.is_in([spellings[_fold_spelling(value)] for value in group])
    if member.all():
        raise InvalidInputError(
            f"`group` contains every value of `{attribute}`. Omit at least one, for comparison."
        )
    return member.cast(pl.Float64).to_numpy()


def describe_group(attribute: str, group: Sequence[str]) -> str:
    names, values = attribute.split(CROSS_SEPARATOR), " or ".join(group)
    parts = zip(names, values.split(CROSS_SEPARATOR, len(names) - 1), strict=False)
    return " and ".join(map(" ".join, parts))


def build_cell_masks(y: np.ndarray, member: np.ndarray) -> np.ndarray:
    """Return four masks: failed in the group, failed outside it, passed in it, passed outside."""
    return np.array([(y == fail) & (member == side) for fail in (1, 0) for side in (1, 0)])


def compute_flag_rates(flagged: np.ndarray, y: np.ndarray, member: np.ndarray) -> list[Rate]:
    """Return the flag rate in each of the four cells of `build_cell_masks`."""
    cells = build_cell_masks(y, member)
    return [Rate(float(flagged[cell].mean()), int(cell.sum())) for cell in cells]


def compute_error_gaps(
    flagged: np.ndarray, y: np.ndarray, member: np.ndarray, student_index: np.ndarray | None = None
) -> tuple[float | None, float | None]:
    """Return the group's TPR and FPR minus the others'. A gap is None if a cell is too small."""
    students = np.arange(len(y)) if student_index is None else student_index
    tpr, fpr = (
        float(flagged[inside].mean() - flagged[outside].mean())
        if min(len(np.unique(students[side])) for side in (inside, outside)) >= MIN_GROUP_SIZE
        else None
        for inside, outside in build_cell_masks(y, member).reshape(2, 2, -1)
    )
    return tpr, fpr


def is_below_quantile(quantile: float) -> pl.Expr:
    """Return whether `score` is below `quantile` of its course."""
    return pl.col("score") < pl.col("score").quantile(quantile, "linear").over("course")
