"""Selection of the analysed participants, with a count per exclusion reason."""

import polars as pl

from tellwhy.studies.analysis.schemas import AnalysisSample, Cohort, Exclusion
from tellwhy.studies.design.components import ExclusionRules

COHORT_LABELS: dict[Cohort, str] = {
    "real": "Real participants",
    "pilot": "Pilot participants",
    "simulated": "Simulated participants",
}
RulesByReason = dict[str, tuple[str, pl.Expr]]


def apply_exclusions(
    participants: pl.DataFrame,
    log: pl.DataFrame,
    settings: ExclusionRules | None,
    cohort: Cohort | None,
    *,
    external: bool,
) -> tuple[pl.DataFrame, AnalysisSample]:
    """Add `decisions`, `median_seconds` and `excluded` to `participants`, and count them.

    `participants` has `participant`, `cohort`, `finished`, `failed_checks` and `withdrawn`. An
    `external` log records no checks or completion, so rules that match no one are not reported.
    """
    activity = log.group_by("participant").agg(
        decisions=pl.len(),
        median_seconds=pl.col("seconds").median(),
        marked=pl.col("excluded").drop_nulls().first(),
    )
    participants = participants.join(activity, "participant", "left", maintain_order="left")
    participants = participants.with_columns(pl.col("decisions").fill_null(0))
    present = set(participants["cohort"])
    cohort = cohort or next((name for name in COHORT_LABELS if name in present), "real")

    rules: RulesByReason = {
        name: (f"{label} are kept apart", pl.col("cohort") == name)
        for name, label in COHORT_LABELS.items()
        if name != cohort and name in present
    }
    rules["withdrawn"] = ("Withdrew, and their answers were erased", pl.col("withdrawn"))
    if settings:
        rules |= _build_design_rules(settings, participants["marked"].drop_nulls().unique().sort())
    rules["no_decisions"] = ("Made no decision", pl.col("decisions") == 0)
    reasons = (pl.when(condition).then(pl.lit(name)) for name, (_, condition) in rules.items())
    participants = participants.with_columns(excluded=pl.coalesce(reasons))

    counts = participants.group_by("excluded").agg(pl.len(), pl.col("decisions").sum())
    tally = {reason: (count, decisions) for reason, count, decisions in counts.rows()}
    analysed, decisions = tally.get(None, (0, 0))
    exclusions = [
        Exclusion(reason=name, rule=rule, participants=count, decisions=decision_count)
        for name, (rule, _) in rules.items()
        for count, decision_count in [tally.get(name, (0, 0))]
        if count or not external or name == "too_fast"
    ]
    subject = "Participants in the imported log" if external else COHORT_LABELS[cohort]
    statement = f"{subject}: {analysed:,} of {participants.height:,} analysed. " + "".join(
        f"{item.rule}: {item.participants:,}. " for item in exclusions if item.participants
    )
    return participants.drop("marked", "withdrawn"), AnalysisSample(
        cohort=cohort,
        simulated=cohort == "simulated",
        joined=participants.height,
        analysed=analysed,
        decisions=decisions,
        exclusions=exclusions,
        statement=statement.strip(),
    )


def _build_design_rules(settings: ExclusionRules, marks: pl.Series) -> RulesByReason:
    rules: RulesByReason = {}
    if (max_failed := settings.max_failed_checks) is not None:
        rule = f"Failed more than {max_failed} of the attention checks"
        rule = rule if max_failed else "Failed an attention check"
        rules["failed_checks"] = (rule, pl.col("failed_checks") > max_failed)
    if settings.unfinished:
        rules["unfinished"] = ("Did not finish", ~pl.col("finished"))
    if min_seconds := settings.min_seconds:
        rule = f"Median decision took under {min_seconds:g} seconds"
        is_too_fast = pl.col("median_seconds") < min_seconds  # always true if simulated
        rules["too_fast"] = (rule, is_too_fast & (pl.col("cohort") != "simulated"))
    if len(marks):
        rule = f"Marked in the imported log ({', '.join(marks[:5])})"
        rules["marked"] = (rule, pl.col("marked").is_not_null())
    return rules
