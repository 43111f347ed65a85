"""The sentences that describe an audit's results."""

from tellwhy.core.privacy_limits import MIN_GROUP_SIZE
from tellwhy.fairness.auditing.groups import describe_group
from tellwhy.fairness.schemas import AttributeAudit, AuditMeasure, GroupAudit, Proxy

PRIVATE_NOTE = f"Cannot estimate: it has fewer than {MIN_GROUP_SIZE} students, and is kept private."
SINGLE_GROUP_NOTE = "Cannot estimate: its figures would give away those of the few other students."
MAX_NEGLIGIBLE_GAP = 0.10
OUTCOME_BY_RATE = {"tpr": "failed", "fpr": "passed"}
STRENGTH_BY_MIN_AUC = {0.71: "strongly", 0.64: "moderately", 0.5: "weakly"}

# For each measure, the sentence for a gap above zero and for one below.
GAP_TEMPLATES: dict[AuditMeasure, tuple[str, str]] = {
    "tpr": (
        "Among students who fail, those with {group} are flagged more often: {value:.0%} against "
        "{other:.0%} of the others.",
        "Among students who fail, those with {group} are missed more often: {value:.0%} are "
        "flagged, against {other:.0%} of the others.",
    ),
    "fpr": (
        "Among students who pass, those with {group} get more false alarms: {value:.0%} against "
        "{other:.0%} of the others.",
        "Among students who pass, those with {group} get fewer false alarms: {value:.0%} against "
        "{other:.0%} of the others.",
    ),
    "auc": (
        "The model ranks students with {group} better: AUC {value:.2f} against {other:.2f}.",
        "The model ranks students with {group} less well: AUC {value:.2f} against {other:.2f}.",
    ),
    "calibration": (
        "Set against how often they fail, students with {group} get risks {points:.0f} points "
        "higher than the others do.",
        "Set against how often they fail, students with {group} get risks {points:.0f} points "
        "lower than the others do.",
    ),
}


def describe_missing_estimates(
    group_measures: set[AuditMeasure], other_measures: set[AuditMeasure]
) -> str | None:
    """Return why an estimate or a gap is missing, given the measures that each side has."""
    for measures, subject, possessive in (
        (group_measures, "every figure", "its"),
        (other_measures, "every gap", "the other"),
    ):
        if outcomes := [verb for rate, verb in OUTCOME_BY_RATE.items() if rate not in measures]:
            return (
                f"Cannot estimate {subject}: fewer than {MIN_GROUP_SIZE} of {possessive} students "
                f"{', and as few '.join(outcomes)}."
            )
    return None


def describe_omitted_groups(group_count: int, is_truncated: bool, null_count: int) -> str | None:
    reason = "only the largest are compared" if is_truncated else "too few students to keep private"
    notes = {
        f"Groups left out: {group_count:,} ({reason}).": group_count,
        f"Rows with no value, also left out of the comparison: {null_count:,}.": null_count,
    }
    return " ".join(note for note, count in notes.items() if count) or None


def describe_reversals(count: int) -> str:
    """Return the sentences to append to a fair model's statement if `count` is positive."""
    return (
        f" To meet its aim, {count} of its features count the other way: more work or "
        "better marks can raise a student's risk. It is not published by default."
    ) * (count > 0)


def has_two_groups(audit: AttributeAudit) -> bool:
    return sum(group.status != "private" for group in audit.groups) == 2


def describe_attribute_audit(audit: AttributeAudit) -> list[str]:
    compared_groups = [group for group in audit.groups if group.gaps]
    if not compared_groups:
        return [f"Cannot estimate any gap by {audit.attribute}: the groups are too small."]
    gap_findings = [sentence for _, sentence in _list_significant_gaps(audit)]
    notes = [
        f"{describe_group(audit.attribute, [group.group])}. {group.note}"
        for group in audit.groups
        if group.note
    ]
    proxy_findings = [_describe_proxy(audit.attribute, proxy) for proxy in audit.proxies]
    gap_findings = gap_findings or [_describe_no_gap(audit.attribute, compared_groups)]
    return [*gap_findings, *proxy_findings, *notes]


def summarise_audits(audits: list[AttributeAudit]) -> str:
    if not audits:
        return "No groups were compared: import a sensitive attribute, or upload a survey."
    verdicts: dict[str, list[str]] = {
        "Real gaps between groups": [],
        "No gap larger than chance would explain": [],
        "Cannot estimate, as the groups are too small": [],
    }
    significant, insignificant, inestimable = verdicts.values()
    for audit in audits:
        gaps = [gap.real for group in audit.groups for gap in group.gaps.values()]
        category = significant if any(gaps) else insignificant if gaps else inestimable
        category.append(audit.attribute)
    sentences = [f"{verdict}: {', '.join(names)}." for verdict, names in verdicts.items() if names]
    if significant:
        _, largest = max(gap for audit in audits for gap in _list_significant_gaps(audit))
        sentences.insert(1, f"The largest: {largest[0].lower()}{largest[1:]}")
    return " ".join(sentences)


def _list_significant_gaps(audit: AttributeAudit) -> list[tuple[float, str]]:
    """Return (size, sentence) pairs, largest first. Of two groups, only the smaller is listed."""
    compared_groups = [group for group in audit.groups if group.gaps]
    if has_two_groups(audit):
        compared_groups = sorted(compared_groups, key=lambda group: group.students or 0)[:1]
    gaps = (
        (abs(gap.value), _describe_gap(audit.attribute, group, measure))
        for group in compared_groups
        for measure, gap in group.gaps.items()
        if gap.real
    )
    return sorted(gaps, reverse=True)


def _describe_gap(attribute: str, group: GroupAudit, measure: AuditMeasure) -> str:
    gap, value = group.gaps[measure].value, getattr(group, measure).value
    label, template = describe_group(attribute, [group.group]), GAP_TEMPLATES[measure][gap < 0]
    return template.format(group=label, value=value, other=abs(value - gap), points=100 * abs(gap))


def _describe_no_gap(attribute: str, compared_groups: list[GroupAudit]) -> str:
    max_gap = max(
        max(-gap.low, gap.high)
        for group in compared_groups
        for measure, gap in group.gaps.items()
        if measure in ("tpr", "fpr")
    )
    caveat = f" With these students, a gap of up to {100 * max_gap:.0f} points cannot be ruled out."
    sentence = f"No gap by {attribute} is larger than chance would explain."
    return sentence + caveat if max_gap > MAX_NEGLIGIBLE_GAP else sentence


def _describe_proxy(attribute: str, proxy: Proxy) -> str:
    strength = next(word for min_auc, word in STRENGTH_BY_MIN_AUC.items() if proxy.auc >= min_auc)
    label = describe_group(attribute, [proxy.group])
    return (
        f"“{proxy.description}” {strength} stands in for {label}: "
        f"it tends to be {proxy.direction} in that group (AUC {proxy.auc:.2f})."
    )
