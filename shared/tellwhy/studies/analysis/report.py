"""The content of a study's report, for the report templates."""

from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

import polars as pl

from tellwhy.core.charts import ChartSpec
from tellwhy.core.clock import get_utc_now
from tellwhy.decisions.schemas import COUNT_OUTCOMES, INTERCEPT, OUTCOMES, Effect
from tellwhy.studies.analysis import charts
from tellwhy.studies.analysis.results import StudyAnalysis
from tellwhy.studies.analysis.schemas import AnalysisSample
from tellwhy.text.formatting import format_p_value

ALPHA = 0.05
_OUTCOME_LABELS = {
    "rair": "RAIR",
    "rsr": "RSR",
    "agreement": "Advice followed",
    "human_accuracy": "Unaided accuracy",
    "model_accuracy": "The advice's accuracy",
    "team_accuracy": "Final accuracy",
}
_COUNT_COLUMNS = ["participants", "decisions", *COUNT_OUTCOMES, "disagreements", "switches"]
_METRIC_FORMATS = {
    **dict.fromkeys(_COUNT_COLUMNS, ",d"),
    "switch_ratio": ".1f",
    **dict.fromkeys(_OUTCOME_LABELS, ".1%"),
    **dict.fromkeys(["trust", "initial_trust", "trust_difference"], ".2f"),
    "decision_time": ".1f",
}


@dataclass(frozen=True)
class ReportCell:
    text: str
    detail: str = ""
    span: int = 1


@dataclass(frozen=True)
class ReportTable:
    columns: list[str]
    rows: list[list[ReportCell]]
    label_count: int = 1  # leading text columns; the others are numeric


@dataclass(frozen=True)
class StudyReport:
    study: str
    protocol: str
    design_hash: str | None
    synthetic: bool
    created_at: datetime
    sample: AnalysisSample
    conditions: list[str]
    has_tests: bool
    findings: dict[str, list[ReportCell]]  # by outcome
    figures: list[tuple[str, str]]  # a data URL, and its text alternative
    metrics: ReportTable
    breakdowns: dict[str, ReportTable]
    leading_tests: ReportTable
    other_tests: ReportTable


def build_report(
    analysis: StudyAnalysis, reference: str | None, render_svg: Callable[[ChartSpec], bytes]
) -> StudyReport:
    study, metrics = analysis.study, analysis.per_condition
    # Omit outcomes that are entirely null, such as `trust` in a log without ratings.
    absent = {column.name for column in metrics if not column.count()}
    effects = [
        effect
        for effect in analysis.run_tests(reference)
        if effect.term != INTERCEPT and effect.outcome not in absent
    ]
    effects.sort(key=lambda effect: effect.outcome not in analysis.primary_outcomes)
    leading = [effect for effect in effects if effect.leading]
    conditions = analysis.list_conditions(reference)
    specs = [charts.build_figure(analysis, name) for name in charts.FIGURES]
    return StudyReport(
        study=study.name,
        protocol=study.protocol,
        design_hash=study.design_hash,
        synthetic=study.synthetic,
        created_at=get_utc_now(),
        sample=analysis.sample,
        conditions=conditions,
        has_tests=any(effect.p is not None for effect in leading),
        findings=_collect_findings(leading, analysis.mean_ratings),
        figures=[(_to_data_url(render_svg(spec)), spec["description"]) for spec in specs if spec],
        metrics=_build_metrics_table(metrics),
        breakdowns=_build_breakdowns(analysis),
        leading_tests=_build_tests_table(leading, conditions),
        other_tests=_build_tests_table([item for item in effects if not item.leading], conditions),
    )


def _to_data_url(svg: bytes) -> str:
    return "data:image/svg+xml;base64," + b64encode(svg).decode()


def _get_label(outcome: str) -> str:
    return _OUTCOME_LABELS.get(outcome) or outcome.replace("_", " ").capitalize()


def _format_estimate(
    value: float | None, low: float | None, high: float | None, spec: str
) -> ReportCell:
    if value is None:
        return ReportCell("–")
    spec = spec if spec.endswith("d") else f"z{spec}"
    return ReportCell(format(value, spec), "" if low is None else f"{low:{spec}} to {high:{spec}}")


def _build_metrics_table(groups: pl.DataFrame) -> ReportTable:
    rows = [
        [ReportCell(_get_label(name), OUTCOMES.get(name, ""))]
        + [
            _format_estimate(group[name], group.get(f"{name}_low"), group.get(f"{name}_high"), spec)
            for group in groups.to_dicts()
        ]
        for name, spec in _METRIC_FORMATS.items()
        if groups[name].count()
    ]
    return ReportTable(["Metric", *groups["condition"]], rows)


def _build_breakdowns(analysis: StudyAnalysis) -> dict[str, ReportTable]:
    per_level = analysis.per_level
    levels = per_level["level"].drop_nulls().unique().sort()
    tables = {
        f"At explanation level {level}": _build_metrics_table(per_level.filter(level=level))
        for level in (levels if len(levels) > 1 else [])
    }
    for factor, heading in (("feature", "Each feature"), ("questionnaire", "Questionnaires")):
        means = analysis.mean_ratings.filter(factor=factor).sort("mean", descending=True)
        rows = [
            [ReportCell(group), ReportCell(f"{count:,}"), _format_estimate(mean, low, high, ".2f")]
            for _, group, count, _, mean, low, high in means.rows()
        ]
        if rows:
            tables[heading] = ReportTable([_get_label(factor), "Participants", "Mean"], rows)
    return tables


def _build_tests_table(effects: Sequence[Effect], conditions: list[str]) -> ReportTable:
    def build_row(effect: Effect) -> list[ReportCell]:
        is_omnibus = effect.reference is None
        is_default_reference = effect.factor == "condition" and effect.reference in conditions[:1]
        against = "" if is_omnibus or is_default_reference else f"Against {effect.reference}."
        remarks = ["Singular fit."] * bool(effect.singular) + [effect.note or ""]
        labels = [
            ReportCell(_get_label(effect.outcome), effect.model),
            ReportCell(
                f"By {effect.term.replace('_', ' ')}" if is_omnibus else effect.term,
                " ".join([against, *remarks]).strip(),
            ),
        ]
        if effect.reason:
            return [*labels, ReportCell(effect.reason, span=4)]
        df_text = "" if effect.df is None else f"df {effect.df:,.0f}"
        return [
            *labels,
            _format_estimate(effect.estimate, effect.low, effect.high, ".3f"),
            ReportCell("–" if effect.statistic is None else f"{effect.statistic:z.2f}", df_text),
            *(
                ReportCell("–" if p is None else format_p_value(p))
                for p in (effect.p, effect.p_holm)
            ),
        ]

    columns = ["Outcome", "Term", "Estimate", "Statistic", "p", "Holm p"]
    return ReportTable(columns, [build_row(effect) for effect in effects], label_count=2)


def _collect_findings(
    leading: Sequence[Effect], means: pl.DataFrame
) -> dict[str, list[ReportCell]]:
    findings: dict[str, list[ReportCell]] = {}
    for effect in leading:
        if effect.p_holm is not None and effect.p_holm < ALPHA:
            detail = f"p {format_p_value(effect.p_holm, equals='= ')}"
            finding = ReportCell(_describe_effect(effect, means), detail)
            findings.setdefault(_get_label(effect.outcome), []).append(finding)
    return findings


def _describe_effect(effect: Effect, means: pl.DataFrame) -> str:
    factor = effect.factor.replace("_", " ")
    if effect.estimate is None:
        groups = means.filter(factor=effect.factor).sort("mean")["group"]
        return f"By {factor}, highest for “{groups[-1]}” and lowest for “{groups[0]}”"
    change = effect.estimate if effect.difference is None else effect.difference
    direction = "higher" if change > 0 else "lower"
    if effect.model == "spearman":
        return f"{direction.capitalize()} with more {factor}"
    if effect.outcome in (*COUNT_OUTCOMES, *_OUTCOME_LABELS):
        size = f"{100 * abs(change):.1f} percentage points"
    else:
        units = {"switch_ratio": "{:.1f} percentage points", "decision_time": "{:.1f} seconds"}
        size = units.get(effect.outcome, "{:.2f}").format(abs(change))
    return f"{size} {direction} in “{effect.term}” than in “{effect.reference}”"
