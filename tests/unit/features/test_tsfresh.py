import numpy as np
import pytest

from tellwhy.features.families.tsfresh import calculators
from tests.support.features.courses import (
    build_snapshot,
    compute_family,
    get_candidates,
    get_snapshot,
)
from tests.support.features.tsfresh_reference import assert_equals_tsfresh
from tests.support.snapshots import compute_features


def test_port_equals_tsfresh_on_zero_short_and_long_series():
    random = np.random.default_rng(0)
    lengths = (2, 5, 14, 28, 56, 210)
    bursts = [random.poisson(6.0, n) * (random.random(n) < 0.5) * 1.0 for n in lengths]
    assert_equals_tsfresh([np.zeros(56), *bursts])


def test_fast_tsfresh_setting_disables_the_port(monkeypatch):
    import tsfresh_rs

    features = get_candidates("tsfresh")[:40]
    with_port = compute_features(get_snapshot(), features).to_numpy()
    monkeypatch.setenv("TELLWHY_FAST_TSFRESH", "false")
    monkeypatch.delattr(tsfresh_rs, "extract_features")
    np.testing.assert_allclose(
        compute_features(get_snapshot(), features).to_numpy(), with_port, atol=1e-7
    )
    assert len(calculators.list_calculations(is_long=False)) == 783


def test_divergent_calculations_use_tsfresh():
    from tsfresh.feature_extraction.feature_calculators import permutation_entropy

    clicks = np.random.default_rng(0).poisson(1.0, 56) * 1.0
    divergent = [item for item in calculators.list_all_calculations() if item.is_divergent]
    assert len(divergent) == 14
    assert not set(divergent) & set(calculators.list_calculations(is_long=False))
    [values] = calculators.compute_calculations([clicks], divergent, use_port=True)
    assert not np.isnan(values).any()
    assert values[-1] == pytest.approx(permutation_entropy(clicks, tau=1, dimension=7))


def test_inactive_days_are_zeros():
    events = {"student": list("aabb"), "day": [1, 2, 1, 20]}
    _, values = compute_family(build_snapshot(events, 20, students=["inactive"]), "tsfresh")
    assert values["forum__longest_strike_below_mean"].to_list() == [18, 18, 0]
    assert values["forum__longest_strike_above_mean"].to_list() == [2, 1, 0]
    assert values["clicks__value_count__value_0"].to_list() == [19, 19, 21]
    assert values["clicks__sum_values"].to_list() == [2, 2, 0]


def test_series_under_min_length_gives_null():
    _, values = compute_family(build_snapshot({"student": ["a"], "day": [1]}, 2), "tsfresh")
    for name in ("c3__lag_2", "ar_coefficient__coeff_10__k_10", "number_peaks__n_3"):
        assert values[f"clicks__{name}"].to_list() == [None]
    assert values["clicks__maximum"].to_list() == [1]


def test_series_over_actions_follow_their_order_and_skip_missing_measures():
    events = {
        "student": list("aabaa"),
        "activity": ["editor", "editor", "editor", "diagram", "editor"],
        "keystroke": [1.0, None, 7.0, 3.0, 5.0],
    }
    features, values = compute_family(build_snapshot(events, 0, "action", ["inactive"]), "tsfresh")
    assert values["editor__length"].to_list() == [4, 1, 0]
    assert values["editor__longest_strike_above_mean"].to_list() == [2, 0, None]
    assert values['keystroke__linear_trend__attr_"slope"'].to_list() == [2, None, None]
    assert features["keystroke__maximum"].description == "Your most keystroke in one action"
    assert features["keystroke__maximum"].root == "keystroke"


@pytest.mark.parametrize(
    ("day", "step", "inactive_count"), [(365, "days", 364), (699, "weeks", 99)]
)
def test_course_over_one_year_has_weekly_series(day, step, inactive_count):
    features, values = compute_family(
        build_snapshot({"student": "a", "day": [0, 6]}, day), "tsfresh"
    )
    assert (
        features["clicks__value_count__value_0"].description == f"Number of {step} with no clicks"
    )
    assert values["clicks__value_count__value_0"].item() == inactive_count
    assert ("clicks__sample_entropy" in features) == (step == "weeks")  # too slow on 366 values
