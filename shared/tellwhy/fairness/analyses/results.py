"""Convert the result of each analysis to tables, headline figures and sentences."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl

from tellwhy.fairness.schemas import AnalysisKind

UNCERTIFIED_NOTE = "These figures are cross-validated, and none of them is a certificate."
RESAMPLED_NOTE = (
    "The rows were grown from a smaller table, so they hold no more evidence than it does."
)


@dataclass(frozen=True)
class AnalysisOutput:
    kind: AnalysisKind
    tables: dict[str, pl.DataFrame]
    findings: list[str]
    figures: dict[str, Any] = field(default_factory=dict)


def summarise_comparison(
    tables: dict[str, pl.DataFrame], method: str, group_label: str, student_count: int
) -> AnalysisOutput:
    curve = tables["trade-off"].filter(method=method)
    before, after = (
        curve.filter(model=m).row(0, named=True) for m in ("unconstrained", "constrained")
    )
    labels = {
        "gap": "the larger error-rate gap",
        "adversary_auc": "a fresh adversary's AUC",
        "accuracy": "accuracy",
        "auc": "AUC",
    }
    changes = [
        f"{label} goes from {before[name]:.3f} to {after[name]:.3f}"
        for name, label in labels.items()
        if before[name] is not None and after[name] is not None
    ]
    findings = [f"With the {method} method for {group_label}, {'; '.join(changes)}."]
    if method == "adversarial" and (after["gap"] or 0) > (before["gap"] or 1):
        findings.append("Hiding the group has widened the gap in error rates.")
    shifts = tables["shift"].sort("change")
    for row, verb, sign in (
        (shifts.row(0, named=True), "loses", -1),
        (shifts.row(-1, named=True), "gains", 1),
    ):
        if sign * row["change"] >= 0.005:
            findings.append(
                f"“{row['description']}” {verb} the most importance: from "
                f"{row['importance_before']:.2f} to {row['importance_after']:.2f}."
            )
    figures = {"students": student_count} | {f"{name}_before": before[name] for name in labels}
    figures |= {f"{name}_after": after[name] for name in labels}
    return AnalysisOutput("comparison", tables, [*findings, UNCERTIFIED_NOTE], figures)


def summarise_sweep(
    sweep: pl.DataFrame, method: str, group_label: str, student_count: int
) -> AnalysisOutput:
    measured = sweep.drop_nulls("gap").filter(pl.len().over("quantile") == 2)
    findings = []
    if measured.height:
        before, after = (
            measured.filter(model=model).select(pl.mean("gap", "accuracy")).row(0)
            for model in ("unconstrained", "constrained")
        )
        findings.append(
            f"With the {method} method for {group_label}, on average over the quantiles, the "
            f"larger error-rate gap goes from {before[0]:.3f} to {after[0]:.3f}, and accuracy "
            f"from {before[1]:.3f} to {after[1]:.3f}."
        )
    failures = sweep.drop_nulls("note").group_by("note", maintain_order=True).agg("quantile")
    findings += [
        f"At {', '.join(map(str, sorted(set(quantiles))))}. {note}"
        for note, quantiles in failures.rows()
    ]
    return AnalysisOutput(
        "sweep", {"sweep": sweep}, [*findings, UNCERTIFIED_NOTE], {"students": student_count}
    )


def summarise_paths(
    paths: pl.DataFrame, effects: pl.DataFrame, fit: dict[str, Any], notes: list[str]
) -> AnalysisOutput:
    verdict = (
        f"Fit: χ²({fit['df']}) = {fit['chisq']:.2f}, p = {fit['pvalue']:.3f}; "
        f"CFI {fit['cfi']:.3f}, TLI {fit['tli']:.3f}, "
        f"RMSEA {fit['rmsea']:.3f}, SRMR {fit['srmr']:.3f}."
        if fit["df"]
        else "The model has no degrees of freedom, so it fits perfectly whatever the data."
    )
    defined = [
        f"{row['lhs']} is {row['est']:.3f} (95% interval {row['low']:.3f} to {row['high']:.3f})."
        for row in paths.filter(op=":=").drop_nulls(["est", "low", "high"]).to_dicts()
    ]
    table = pl.DataFrame({"measure": list(fit), "value": pl.Series(fit.values(), dtype=pl.Float64)})
    tables = {"paths": paths, "effects": effects, "fit": table}
    return AnalysisOutput("paths", tables, [verdict, *defined, *notes], fit)


def summarise_simulation(
    rows: pl.DataFrame, correlations: pl.DataFrame, source_rows: int, notes: list[str]
) -> AnalysisOutput:
    error = max(correlations["error"])
    unattainable_count = correlations.filter(attainable=False).height
    findings = [
        f"Grew {source_rows:,} rows into {rows.height:,} simulated ones with the same marginals. "
        f"The largest error in a correlation is {error:.3f}.",
        f"Correlations that so few rows cannot attain: {unattainable_count}. Ask for more rows."
        if unattainable_count
        else "Every correlation is attainable with these marginals.",
        "Simulated rows are never certified.",
    ]
    figures = {"source_rows": source_rows, "rows": rows.height, "largest_error": error}
    tables = {"rows": rows, "correlations": correlations}
    return AnalysisOutput("simulation", tables, findings + notes, figures)
