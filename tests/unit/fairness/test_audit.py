import numpy as np
import polars as pl
import pytest
from fairlearn.metrics import MetricFrame, false_positive_rate, true_positive_rate
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from tellwhy.fairness.auditing import groups
from tellwhy.fairness.auditing.metrics import audit_predictions, cross_attributes
from tellwhy.stats.auc import compute_auc
from tests.support.fairness.populations import generate_under_recorded


def generate_predictions(row_count, seed=0):
    x, y, member = generate_under_recorded(row_count, np.random.default_rng(seed))
    risk = expit(-0.7 - 1.2 * x[:, :3].mean(axis=1) - 0.8 * x[:, 3])
    held_out = pl.DataFrame({"student": np.arange(row_count).astype(str), "fail": y, "risk": risk})
    return held_out, np.where(member == 1, "low", "high"), x


def audit_groups(held_out, values):
    """Audit one attribute with `values`, and return its groups by name."""
    (audit,) = audit_predictions(held_out, pl.DataFrame({"a": values}), 0.5).attributes
    return {group.group: group for group in audit.groups}


def test_figures_match_the_reference_libraries():
    held_out, group, _ = generate_predictions(3000)
    low = audit_groups(held_out, group)["low"]
    y, risk, inside = held_out["fail"].to_numpy(), held_out["risk"].to_numpy(), group == "low"
    rates = MetricFrame(
        metrics={"tpr": true_positive_rate, "fpr": false_positive_rate},
        y_true=y,
        y_pred=risk >= 0.5,
        sensitive_features=group,
    ).by_group
    assert [low.tpr.value, low.fpr.value] == pytest.approx(list(rates.loc["low"]))
    assert low.auc.value == pytest.approx(roc_auc_score(y[inside], risk[inside]))
    assert low.calibration.value == pytest.approx(risk[inside].mean() - y[inside].mean())

    counts = [
        n
        for side in (inside, ~inside)
        for f in [risk[side & (y == 1)] >= 0.5]
        for n in (f.sum(), len(f))
    ]
    wilson = proportion_confint(*counts[:2], method="wilson")
    newcombe = confint_proportions_2indep(*counts, method="newcomb")
    assert (low.tpr.low, low.tpr.high) == pytest.approx(wilson)
    assert (low.gaps["tpr"].low, low.gaps["tpr"].high) == pytest.approx(newcombe)


def test_auc_interval_width_matches_the_bootstrap():
    held_out, _, _ = generate_predictions(600)
    auc = audit_groups(held_out, ["x"] * 600)["x"].auc
    resampled = [held_out.sample(600, with_replacement=True, seed=seed) for seed in range(300)]
    aucs = [compute_auc(r["fail"].to_numpy() == 1, r["risk"].to_numpy()) for r in resampled]
    assert auc.high - auc.low == pytest.approx(3.92 * np.std(aucs), rel=0.12)


def test_significant_gaps_and_proxies_are_reported():
    held_out, group, x = generate_predictions(3000)
    attributes = pl.DataFrame({"prepared": group, "coin": np.arange(3000) % 2})
    features = pl.DataFrame({"clicks": x[:, 0], "marks": x[:, 3]})
    result = audit_predictions(held_out, attributes, 0.5, features, {"clicks": "Your clicks"})
    prepared, coin = result.attributes
    assert result.summary.startswith("Real gaps between groups: prepared.")
    assert "those with prepared low get more false alarms" in " ".join(prepared.findings)
    assert coin.findings == ["No gap by coin is larger than chance would explain."]
    (proxy,) = prepared.proxies
    assert (proxy.description, proxy.group, proxy.direction) == ("Your clicks", "low", "lower")
    assert proxy.auc == pytest.approx(roc_auc_score(group == "high", x[:, 0]))


def test_family_wise_error_rate_is_controlled():
    false_positives = 0
    for seed in range(60):
        held_out, _, _ = generate_predictions(600, seed)
        region = np.random.default_rng(seed + 1000).integers(0, 6, 600)
        result = audit_predictions(held_out, pl.DataFrame({"region": region}), 0.5)
        false_positives += result.summary.startswith("Real")
    assert false_positives <= 6


def test_repeating_each_persons_row_does_not_narrow_an_interval():
    held_out, group, _ = generate_predictions(500)
    once, thrice = (
        audit_predictions(pl.concat([held_out] * n), pl.DataFrame({"a": np.tile(group, n)}), 0.5)
        .attributes[0]
        .groups[0]
        for n in (1, 3)
    )
    for measure, gap in once.gaps.items():
        assert thrice.gaps[measure].low == pytest.approx(gap.low)


def test_group_without_failures_has_no_tpr_gap():
    held_out, group, _ = generate_predictions(500)
    held_out = held_out.with_columns(fail=pl.col("fail") * pl.Series(group == "high"))
    result = audit_groups(held_out, group)
    assert (result["low"].tpr, result["low"].auc) == (None, None)
    assert set(result["low"].gaps) == set(result["high"].gaps) == {"fpr"}
    assert all(group.note.startswith("Cannot estimate") for group in result.values())


def test_small_group_is_private_and_changes_no_estimate():
    held_out, group, _ = generate_predictions(500)
    group[:4] = "rare"
    with_rare, without_rare = (audit_groups(held_out[start:], group[start:]) for start in (0, 4))
    rare = with_rare.pop("rare")
    assert (rare.status, rare.students, rare.tpr, rare.gaps) == ("private", None, None, {})
    assert with_rare["low"].gaps["tpr"].value == without_rare["low"].gaps["tpr"].value


def test_single_group_has_no_estimates_that_would_disclose_the_private_one():
    held_out, _, _ = generate_predictions(100)
    (result,) = audit_predictions(
        held_out, pl.DataFrame({"a": ["Y"] * 3 + ["N"] * 97}), 0.5
    ).attributes
    assert [(g.students, g.tpr, g.fpr, g.calibration) for g in result.groups] == [(None,) * 4] * 2


def test_largest_gap_is_reported_first():
    held_out, _, _ = generate_predictions(6000)
    group = np.array(["a", "b", "c", "z"])[np.arange(6000) % 4]
    missed = pl.Series((group == "z") & (held_out["fail"] == 1).to_numpy())
    held_out = held_out.with_columns(risk=pl.when(missed).then(0.49).otherwise("risk"))
    result = audit_predictions(held_out, pl.DataFrame({"g": group}), 0.5)
    assert "those with g z are missed more often" in result.attributes[0].findings[0]
    assert "The largest: among students who fail, those with g z" in result.summary


def test_values_that_identify_students_are_never_written():
    held_out, _, _ = generate_predictions(30)
    result = audit_predictions(
        held_out, pl.DataFrame({"phone": [f"tel-{n}" for n in range(30)]}), 0.5
    )
    assert "tel-" not in result.model_dump_json()
    assert result.summary.startswith("Cannot estimate")


def test_a_pair_crosses_values_and_a_score_is_split_at_its_mean():
    attributes = pl.DataFrame({"a": ["x", None] + ["y"] * 12, "score": [*range(13), 100]})
    assert cross_attributes(attributes, "a", "score").to_list() == [
        "x × low",
        None,
        *["y × low"] * 11,
        "y × high",
    ]
    assert groups.describe_group("a × score", ["y × low"]) == "a y and score low"
    assert groups.label_groups(pl.Series([0.0, 1.5, None])).to_list() == ["0", "1.5", None]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.booleans(),
            st.sampled_from([0.0, 0.3, 0.5, 1.0]),
            st.sampled_from(["a", "b", None]),
            st.integers(1, 15),
        ),
        min_size=1,
        max_size=12,
    )
)
def test_every_interval_contains_its_estimate(kinds):
    rows = [kind[:3] for kind in kinds for _ in range(kind[3])]
    schema = {"fail": pl.Boolean, "risk": pl.Float64, "a": pl.String}
    frame = pl.DataFrame(rows, schema, orient="row").with_row_index("student")
    for group in (
        audit_predictions(frame, frame.select("a"), 0.5, frame.select("risk")).attributes[0].groups
    ):
        for figure in filter(None, [group.tpr, group.fpr, group.auc, *group.gaps.values()]):
            assert figure.low - 1e-9 <= figure.value <= figure.high + 1e-9


@pytest.mark.parametrize(
    ("name", "values", "group_count"),
    [
        ("ethnicity_code", range(1, 15), 14),
        ("etnia", [float(code) for code in range(10, 150, 10)], 14),
        ("HomePostcode", range(1000, 1060), 60),
        ("nationality", range(100, 160), 60),
        ("origin", [f"{code:03}" for code in range(60)], 60),
        ("age", range(18, 32), 2),
        ("studied_credits", range(30, 450, 30), 2),
        ("num_of_siblings", range(14), 2),
        ("x", range(100), 2),
        ("x", [index / 4 for index in range(14)], 2),
    ],
)
def test_codes_stay_categories_and_quantities_are_banded(name, values, group_count):
    labels = groups.label_groups(pl.Series(name, list(values) * 3))
    assert labels.n_unique() == group_count
    assert groups.label_groups(labels).equals(labels)


def test_spelling_variants_form_one_group():
    variants = [
        ["F", "f", " F ", "female", "Female"],
        ["M", "m", "Ｍ"],
        ["Non-binary", "non binary", "NON_BINARY"],
        ["Técnico", "tecnico"],
        *([value] for value in ("A+", "A-", "<35", ">35", "1-23", "12-3")),
    ]
    values = [value for spellings in variants for value in (spellings[0], *spellings)]
    expected = [spellings[0] for spellings in variants for _ in range(len(spellings) + 1)]
    attributes = pl.DataFrame({"gender": values})
    assert groups.get_group_labels(attributes, "gender").to_list() == expected
    assert groups.compute_membership(attributes, "gender", ["f"]).tolist() == [
        x == "F" for x in expected
    ]
