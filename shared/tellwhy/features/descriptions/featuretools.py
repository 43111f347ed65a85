"""Describe a stack of Featuretools primitives."""

from dataclasses import dataclass

from tellwhy.features.definition import RootType
from tellwhy.features.descriptions import vocabulary
from tellwhy.features.descriptions.readability import FUNCTION_NAMES, infer_measure_root
from tellwhy.features.descriptions.units import FRACTION, INDEX
from tellwhy.features.families.featuretools.synthesis import PrimitiveStack


@dataclass(frozen=True)
class ColumnPhrases:
    """The templates for one column. `{statistic}` is a word such as "lowest" or "average"."""

    singular: str
    plural: str
    total: str
    running: str
    order: str
    unit: str
    root: RootType
    lowest: str = "lowest"
    highest: str = "highest"


COURSE_DAY = "days into the course"
COLUMN_PHRASES = {
    "count": ColumnPhrases(
        singular="your {statistic} number of clicks per {row}",
        plural="your clicks per {row}",
        total="your total number of clicks{on}",
        running="your {statistic} clicks{per_row}{on_all}",
        order="more clicks rank higher",
        unit="clicks",
        root="click",
    ),
    "day": ColumnPhrases(
        singular="{statistic} day of the course for your {rows}",
        plural="the dates of your {rows}",
        total="total of the day numbers of your {rows}",
        running="the {statistic} of the day numbers of all your {all_rows}",
        order="later ones rank higher",
        unit=COURSE_DAY,
        root="date",
        lowest="earliest",
        highest="latest",
    ),
    "score": ColumnPhrases(
        singular="your {statistic} score{on}",
        plural="your scores{on}",
        total="total of your scores{on}",
        running="your {statistic} score{on_all}",
        order="",
        unit="points",
        root="score",
    ),
    "weight": ColumnPhrases(
        singular="{statistic} grade weight of your {rows}",
        plural="the grade weights of your {rows}",
        total="total grade weight of your {rows}",
        running="the {statistic} grade weight of all your work",
        order="more grade weight ranks higher",
        unit="points of weight",
        root="score",
    ),
    "days_late": ColumnPhrases(
        singular="your {statistic} number of days late{on} (negative if early)",
        plural="the lateness of your {rows}",
        total="your total number of days late{on}, less your days early",
        running="your {statistic} days late{on_all} (negative if early)",
        order="more days late rank higher",
        unit="days",
        root="date",
    ),
}
ROW_NOUNS = {"visits": "visit", "actions": "action", "submissions": "submission"}
VISIT_DEFINITION = " (a visit is one day's use of one activity)"

SKEW = "how far a few high values, rather than low ones, stand out in {}"
# Templates for an aggregation of running values.
RUNNING_TEMPLATES = {
    "mean": "{}, averaged",
    "median": "{}, at its middle value",
    "min": "{}, at its lowest",
    "max": "{}, at its highest",
    "sum": "{}, added together",
    "std": "how much {} varied",
    "skew": SKEW,
}
RANK_TEMPLATES = {
    "mean": "average rank of {}",
    "median": "median rank of {}",
    "min": "lowest rank of {}",
    "max": "highest rank of {}",
    "sum": "total of the ranks of {}",
    "std": "amount of variation in the ranks of {}",
    "skew": SKEW.format("the ranks of {}"),
}

# Simpler sentences for common stacks, by (table, aggregate, column, has a filter).
FIXED_SENTENCES = {
    ("visits", "count", None, True): "number of days on which you used {category}",
    ("visits", "min", "day", False): "first day of the course on which you were active",
    ("visits", "max", "day", False): "latest day of the course on which you were active",
    ("visits", "mean", "day", True): "average day of the course on which you used {category}",
    ("visits", "sum", "day", True): "total of the day numbers on which you used {category}",
    ("visits", "max", "count", False): "most clicks you made on one activity in one day",
    ("visits", "mean", "count", True): "your average clicks on {category} per day of use",
    ("submissions", "count", None, False): "number of pieces of work you handed in",
    ("submissions", "count", None, True): "number of {category} you handed in",
    ("submissions", "min", "day", False): "first day of the course on which you handed in work",
    ("submissions", "max", "day", False): "latest day of the course on which you handed in work",
    ("submissions", "mean", "day", False): "average day of the course on which you handed in work",
    (
        "submissions",
        "mean",
        "day",
        True,
    ): "average day of the course on which you handed in {category}",
    (
        "submissions",
        "sum",
        "day",
        True,
    ): "total of the day numbers on which you handed in {category}",
}


def describe_stack(stack: PrimitiveStack) -> tuple[str, str, RootType]:
    """Return the sentence, the unit and the root data type."""
    if stack.aggregate == "count":
        sentence, unit, root = _describe_count(stack)
    elif stack.aggregate in ("num_unique", "entropy"):
        sentence, unit, root = _describe_diversity(stack)
    else:
        sentence, unit, root = _describe_summary(stack)
    key = (stack.table, stack.aggregate, stack.column, stack.where is not None)
    if stack.transform is None and key in FIXED_SENTENCES:
        sentence = FIXED_SENTENCES[key].format(**_build_row_phrases(stack))
    if stack.ranked:
        sentence, unit = f"{sentence}, ranked against your classmates", FRACTION
    return sentence + (VISIT_DEFINITION if " visit" in sentence else ""), unit, root


def list_functions(stack: PrimitiveStack) -> list[str]:
    """Return the stack's functions, innermost first."""
    primitives = (stack.transform, stack.aggregate, "percentile" if stack.ranked else None)
    return [FUNCTION_NAMES[primitive] for primitive in primitives if primitive]


def _build_row_phrases(stack: PrimitiveStack) -> dict[str, str]:
    """Return the phrases for the rows that `stack` aggregates, and for `all_rows` of its table."""
    row = ROW_NOUNS[stack.table]
    phrases = {"row": row, "rows": f"{row}s", "all_rows": f"{row}s", "each": f"each {row}"}
    if stack.where is None:
        return phrases | {"category": "", "on": "", "on_all": ""}
    if stack.table == "submissions":
        category = vocabulary.build_kind_slot(stack.where)
        phrases |= {"rows": category, "each": f"each of your {category}", "on_all": " on all work"}
    else:
        category = vocabulary.build_activity_slot(stack.where)
        qualifier = f"{'to' if stack.table == 'visits' else 'in'} {category}"
        phrases |= {key: f"{phrases[key]} {qualifier}" for key in ("row", "rows", "each")}
        phrases["on_all"] = " across all activities"
    return phrases | {"category": category, "on": f" on {category}"}


def _get_root(stack: PrimitiveStack) -> RootType:
    return "date" if stack.table == "submissions" else "click"


def _describe_count(stack: PrimitiveStack) -> tuple[str, str, RootType]:
    phrases = _build_row_phrases(stack)
    unit = "days" if stack.table == "visits" and phrases["category"] else phrases["all_rows"]
    return f"number of your {phrases['rows']}", unit, _get_root(stack)


def _describe_diversity(stack: PrimitiveStack) -> tuple[str, str, RootType]:
    noun, verb = "activities", "used"
    if stack.table == "submissions":
        noun, verb = "kinds of assessment", "handed in"
    if stack.aggregate == "num_unique":
        return f"number of different {noun} that you {verb}", noun, _get_root(stack)
    rows = _build_row_phrases(stack)["rows"]
    return f"how evenly your {rows} were spread over many {noun}", INDEX, _get_root(stack)


def _get_column_phrases(stack: PrimitiveStack) -> ColumnPhrases:
    if stack.column is None:
        rows = f"{ROW_NOUNS[stack.table]}s"
        return ColumnPhrases("", "", "", f"number of all your {rows}", "", rows, _get_root(stack))
    if stack.table == "submissions" or stack.column in ("count", "day"):
        return COLUMN_PHRASES[stack.column]
    measure = vocabulary.build_measure_slot(stack.column)
    escaped = "{" + measure + "}"  # the slot's braces must remain after `format`
    return ColumnPhrases(
        singular=f"your {{statistic}} {escaped} in one {{row}}",
        plural=f"your {escaped} per {{row}}",
        total=f"total of your {escaped}{{on}}",
        running=f"your {{statistic}} {escaped}{{per_row}}{{on_all}}",
        order=f"more {measure} rank higher",
        unit=measure,
        root=infer_measure_root(stack.column),
        lowest="lowest number of",
        highest="highest number of",
    )


def _describe_summary(stack: PrimitiveStack) -> tuple[str, str, RootType]:
    """Describe an aggregation of a numeric column, its ranks or its running values."""
    column, phrases = _get_column_phrases(stack), _build_row_phrases(stack)
    aggregate = stack.aggregate
    labels = {"min": column.lowest, "max": column.highest, "mean": "average", "median": "median"}
    singular = column.singular.format(statistic=labels.get(aggregate), **phrases)
    plural = column.plural.format(**phrases)
    unit = column.unit
    if unit == COURSE_DAY and (aggregate in ("sum", "std") or stack.transform == "cum_sum"):
        unit = "days"

    if stack.transform == "percentile":
        unit = "rank points" if aggregate == "sum" else FRACTION
        if column.order:
            among = f"among all {phrases['all_rows']} in your course, where {column.order}"
            sentence = RANK_TEMPLATES[aggregate].format(f"your {phrases['rows']} {among}")
        elif aggregate in ("min", "max", "median"):
            sentence = f"{singular}, as a rank among all scores in your course"
        else:
            sentence = RANK_TEMPLATES[aggregate].format(f"{plural} among all scores in your course")
    elif stack.transform:
        # The running value covers all of a student's rows, even if the aggregation filters them.
        is_mean = stack.transform == "cum_mean"
        running = column.running.format(
            statistic="average" if is_mean else "total",
            per_row=f" per {ROW_NOUNS[stack.table]}" * is_mean,
            **phrases,
        )
        sentence = RUNNING_TEMPLATES[aggregate].format(f"{running} up to {phrases['each']}")
    else:
        total = column.total.format(**phrases)
        sentences = {"sum": total, "std": f"how much {plural} varied", "skew": SKEW.format(plural)}
        sentence = sentences.get(aggregate, singular)
    return sentence, INDEX if aggregate == "skew" else unit, column.root
