"""Compare each group's errors with those of all other students, on held-out predictions."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import get_args

import numpy as np
import polars as pl

from tellwhy.core.privacy_limits import MIN_GROUP_SIZE
from tellwhy.fairness.auditing import groups, proxies, summary
from tellwhy.fairness.schemas import (
    AttributeAudit,
    Audit,
    AuditEstimate,
    AuditGap,
    AuditMeasure,
    GroupAudit,
    GroupFigure,
)
from tellwhy.stats.auc import compute_dense_ranks, compute_placements
from tellwhy.stats.intervals import (
    Mean,
    Rate,
    compute_difference_interval,
    compute_difference_p_value,
)
from tellwhy.stats.multiple_testing import adjust_holm

MAX_GROUPS = 40
SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True)
class AuditRows:
    student_index: np.ndarray
    fail: np.ndarray
    risk: np.ndarray
    rank: np.ndarray
    flagged: np.ndarray
    calibrated: bool = True

    def count_students(self, rows: np.ndarray) -> int:
        return int(np.count_nonzero(np.bincount(self.student_index[rows])))

    def compute_variance(self, rows: np.ndarray, influence: np.ndarray) -> float:
        """Return the variance clustered by student, whose enrolments are not independent."""
        return float(np.square(np.bincount(self.student_index[rows], influence)).sum())

    def estimate_flag_rate(self, rows: np.ndarray) -> Rate:
        share = float(self.flagged[rows].mean())
        variance = self.compute_variance(rows, (self.flagged[rows] - share) / len(rows))
        if variance == 0:
            return Rate(share, self.count_students(rows))
        return Rate(share, min(share * (1 - share) / variance, len(rows)))

    def estimate_auc(self, failed: np.ndarray, passed: np.ndarray) -> Rate:
        """Return the AUC, with DeLong's variance as an effective count to keep limits in [0, 1]."""
        above = compute_placements(self.rank[failed], self.rank[passed])
        below = 1 - compute_placements(self.rank[passed], self.rank[failed])
        value = float(above.mean())
        influence = np.r_[(above - value) / len(failed), (below - value) / len(passed)]
        variance = self.compute_variance(np.r_[failed, passed], influence)
        if variance < 1e-20:
            return Rate(value, min(self.count_students(failed), self.count_students(passed)))
        return Rate(value, value * (1 - value) / variance)

    def estimate_calibration(self, rows: np.ndarray) -> Mean:
        error = self.risk[rows] - self.fail[rows]
        bias = float(error.mean())
        return Mean(bias, self.compute_variance(rows, (error - bias) / len(rows)))

    def estimate_measures(self, mask: np.ndarray) -> dict[AuditMeasure, Rate | Mean]:
        """Return the measures for which `mask` selects enough students."""
        failed, passed = np.flatnonzero(mask & self.fail), np.flatnonzero(mask & ~self.fail)
        estimates: dict[AuditMeasure, Rate | Mean] = {}
        if self.count_students(failed) >= MIN_GROUP_SIZE:
            estimates["tpr"] = self.estimate_flag_rate(failed)
        if self.count_students(passed) >= MIN_GROUP_SIZE:
            estimates["fpr"] = self.estimate_flag_rate(passed)
        if len(estimates) == 2:
            estimates["auc"] = self.estimate_auc(failed, passed)
            if self.calibrated:
                estimates["calibration"] = self.estimate_calibration(np.r_[failed, passed])
        return estimates


def audit_predictions(
    held_out: pl.DataFrame,
    attributes: pl.DataFrame,
    threshold: float,
    features: pl.DataFrame | None = None,
    descriptions: Mapping[str, str] = {},
    *,
    calibrated: bool = True,
) -> Audit:
    """Audit every column of `attributes`. All frames have the same rows as `held_out`.

    A gap is `real` if it is significant after Holm's adjustment for every comparison in the audit,
    so the family-wise error rate is `SIGNIFICANCE_LEVEL`. Calibration is omitted unless
    `calibrated`.
    """
    risk = held_out["risk"].to_numpy()
    rows = AuditRows(
        student_index=held_out["student"].rank("dense").to_numpy().astype(np.intp),
        fail=held_out["fail"].cast(pl.Boolean).to_numpy(),
        risk=risk,
        rank=compute_dense_ranks(risk),
        flagged=risk >= threshold,
        calibrated=calibrated,
    )
    ranks = proxies.rank_features(features) if features is not None and attributes.width else {}
    audits = [
        _audit_attribute(rows, groups.label_groups(attribute), ranks, descriptions)
        for attribute in attributes
    ]
    _adjust_p_values(audits)
    for attribute_audit in audits:
        attribute_audit.findings = summary.describe_attribute_audit(attribute_audit)
    return Audit(
        summary=summary.summarise_audits(audits),
        students=held_out["student"].n_unique(),
        threshold=threshold,
        attributes=audits,
    )


def tabulate_audit(audit: Audit) -> list[GroupFigure]:
    """Return one row per attribute, group and measure."""
    rows = []
    for attribute_audit in audit.attributes:
        for group, measure in product(attribute_audit.groups, get_args(AuditMeasure)):
            estimate, gap = getattr(group, measure), group.gaps.get(measure)
            fields = dict(estimate or {}) | group.model_dump(include={"group", "students", "note"})
            if gap:
                fields |= {"gap": gap.value, "gap_low": gap.low, "gap_high": gap.high}
                fields |= {"p_holm": gap.p_holm, "real": gap.real}
            rows.append(GroupFigure(attribute=attribute_audit.attribute, measure=measure, **fields))
    return rows


def cross_attributes(attributes: pl.DataFrame, first: str, second: str) -> pl.Series:
    """Return an attribute whose groups are the combinations of `first` and `second`."""
    left, right = (groups.get_group_labels(attributes, name) for name in (first, second))
    return (left + groups.CROSS_SEPARATOR + right).alias(first + groups.CROSS_SEPARATOR + second)


def _audit_attribute(
    rows: AuditRows,
    values: pl.Series,
    ranks: Mapping[str, np.ndarray],
    descriptions: Mapping[str, str],
) -> AttributeAudit:
    sizes = (
        pl.DataFrame({"value": values, "student": rows.student_index})
        .drop_nulls()
        .group_by("value")
        .agg(students=pl.col("student").n_unique())
        .sort("students", "value", descending=[True, False])
    )
    names = sizes.filter(pl.col("students") >= MIN_GROUP_SIZE).head(MAX_GROUPS)["value"].sort()
    members = {name: (values == name).fill_null(False).to_numpy() for name in names}
    # Exclude private groups from the comparison too, or subtraction would disclose them.
    compared = np.any([np.zeros(len(values), bool), *members.values()], axis=0)
    audits = [
        _audit_group(rows, name, member, compared & ~member) for name, member in members.items()
    ]

    omitted = sorted(set(sizes["value"]) - set(members))
    if len(members) == 1 and omitted:
        # No gap exists, and the card's totals minus this group's would disclose the omitted ones.
        note = summary.SINGLE_GROUP_NOTE
        audits = [GroupAudit(group=audits[0].group, status="cannot estimate", note=note)]
    # Values that few students share, such as phone numbers, could identify them.
    may_list_values = sizes.height <= MAX_GROUPS and len(omitted) <= sizes["students"].sum() / 4
    if may_list_values and members:
        note = summary.PRIVATE_NOTE
        audits += [GroupAudit(group=name, status="private", note=note) for name in omitted]
    is_truncated = len(members) == MAX_GROUPS
    return AttributeAudit(
        attribute=values.name,
        note=summary.describe_omitted_groups(len(omitted), is_truncated, values.null_count()),
        groups=audits,
        proxies=proxies.find_proxies(ranks, members, rows.student_index, descriptions),
        findings=[],
    )


def _audit_group(rows: AuditRows, name: str, member: np.ndarray, others: np.ndarray) -> GroupAudit:
    inside, outside = rows.estimate_measures(member), rows.estimate_measures(others)
    estimates, gaps = {}, {}
    for measure, estimate in inside.items():
        low, high = estimate.compute_interval()
        estimates[measure] = AuditEstimate(value=estimate.value, low=low, high=high)
        if other := outside.get(measure):
            low, high = compute_difference_interval(estimate, other)
            gap, p_value = estimate.value - other.value, compute_difference_p_value(estimate, other)
            gaps[measure] = AuditGap(value=gap, low=low, high=high, p_holm=p_value, real=False)
    is_complete = "auc" in inside
    return GroupAudit(
        group=name,
        status="estimated" if is_complete else "partly estimated" if inside else "cannot estimate",
        note=summary.describe_missing_estimates(set(inside), set(outside)),
        students=rows.count_students(member),
        gaps=gaps,
        **estimates,
    )


def _adjust_p_values(audits: list[AttributeAudit]) -> None:
    """Apply Holm's adjustment. The symmetric gaps of a binary attribute count as one test."""
    tests: dict[tuple[str, ...], list[AuditGap]] = {}
    for attribute_audit in audits:
        is_binary = summary.has_two_groups(attribute_audit)
        for group in attribute_audit.groups:
            for measure, gap in group.gaps.items():
                key = (attribute_audit.attribute, "" if is_binary else group.group, measure)
                tests.setdefault(key, []).append(gap)
    adjusted = adjust_holm([gaps[0].p_holm for gaps in tests.values()])
    for gaps, p_value in zip(tests.values(), adjusted, strict=True):
        for gap in gaps:
            gap.p_holm, gap.real = p_value, p_value < SIGNIFICANCE_LEVEL
