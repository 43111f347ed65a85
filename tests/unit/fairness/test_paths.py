import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st

from tellwhy.core.errors import InvalidInputError
from tellwhy.fairness.analyses.path_model.estimation import fit_path_model
from tests.support.fairness.populations import DEMOCRACY_SYNTAX, generate_small_class

TABLE = generate_small_class(np.random.default_rng(0))
MEDIATION = """
formative ~ a*prepared   # first stage
summative ~ b*formative +
    prepared
indirect := a*b; log.ratio := log(abs(indirect / a))^1
"""


def test_results_match_lavaan(real_data):
    def read_table(name):
        path = real_data / "statistics" / f"{name}.csv"
        return pl.read_csv(path, infer_schema_length=None, null_values="NA")

    actual = fit_path_model(DEMOCRACY_SYNTAX, read_table("PoliticalDemocracy"))
    expected = read_table("expected-paths").rename({"std.all": "std_all"})
    assert actual.paths["lhs", "op", "rhs"].equals(expected["lhs", "op", "rhs"])
    for column in ("est", "se", "pvalue", "std_all"):
        assert actual.paths[column].to_list() == pytest.approx(expected[column].to_list(), abs=1e-4)
    for measure, value in read_table("expected-fit").rows():
        assert actual.fit[measure] == pytest.approx(value, abs=1e-5)


def test_a_recursive_model_is_least_squares_with_sobels_error():
    actual = fit_path_model(MEDIATION, TABLE)
    paths = {row["label"]: row for row in actual.paths.to_dicts()}
    first = smf.ols("formative ~ prepared", TABLE.to_pandas()).fit()
    second = smf.ols("summative ~ formative + prepared", TABLE.to_pandas()).fit()
    a, b = first.params["prepared"], second.params["formative"]
    a_se = first.bse["prepared"] * np.sqrt(first.df_resid / 123)
    b_se = second.bse["formative"] * np.sqrt(second.df_resid / 123)
    sobel = (a * b, np.hypot(a * b_se, b * a_se))
    assert (paths["a"]["est"], paths["a"]["se"]) == pytest.approx((a, a_se))
    assert (paths["indirect"]["est"], paths["indirect"]["se"]) == pytest.approx(sobel)
    assert paths["log.ratio"]["est"] == pytest.approx(np.log(abs(b)))
    effect = actual.effects.filter(cause="prepared", outcome="summative", effect="indirect")
    assert effect["est", "se"].row(0) == pytest.approx(sobel)
    assert (actual.fit["df"], actual.fit["cfi"], actual.fit["pvalue"]) == (0, 1, None)


@pytest.mark.parametrize(
    ("model", "df"),
    [
        ("formative + summative ~ prepared", 0),
        ("formative + summative ~ prepared; formative ~~ 0*summative", 1),
        ("summative ~ a*posts + a*clicks + 0.5*prepared", 2),
        ("formative ~ prepared + posts; summative ~ formative", 2),
        ("summative ~ posts + clicks + prepared; posts ~~ clicks", 2),
        ("summative ~ formative + posts; formative ~ summative + prepared + familiarity", 2),
    ],
)
def test_degrees_of_freedom_follow_lavaans_defaults(model, df):
    assert fit_path_model(model, TABLE).fit["df"] == df


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(-6, 6), st.integers(-6, 6))
def test_units_change_no_standardised_figure(first, second):
    model = "formative ~ prepared + posts; summative ~ formative; summative ~~ clicks"
    scaled = TABLE.with_columns(pl.col("formative") * 10.0**first, pl.col("posts") * 10.0**second)
    baseline, actual = fit_path_model(model, TABLE), fit_path_model(model, scaled)
    assert actual.fit == pytest.approx(baseline.fit, abs=1e-5)
    assert actual.paths["std_all"].to_list() == pytest.approx(baseline.paths["std_all"], abs=1e-5)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("f =~ posts + clicks", "Latent variables"),
        ("posts ~ 1", "intercepts"),
        ("posts ~ clicks +", "Cannot parse"),
        ("# nothing", "needs 2 to"),
        ("posts ~ absent", "no column absent"),
        ("posts ~ a*clicks; d := a*b", "the labels: a"),
        ("posts ~ a*clicks; d := open(a)", "Cannot compute"),
        ("posts ~ clicks; clicks ~ posts", "not identified"),
        ("posts ~ clicks; posts ~~ clicks; rare ~ posts", "not identified"),
        ("posts ~ clicks; posts ~~ -1*posts; rare ~ posts", "did not converge"),
    ],
)
def test_invalid_model_is_rejected_with_its_cause(model, message):
    with pytest.raises(InvalidInputError, match=message):
        fit_path_model(model, TABLE)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["posts", "clicks", "rare"]),
            st.sampled_from(["~", "~", "~~"]),
            st.sampled_from(["", "", "a*", "0*", "1*", "1e300*", "1e999*"]),
            st.sampled_from(["posts", "clicks", "rare", "prepared"]),
        ),
        min_size=1,
        max_size=4,
    )
)
def test_any_model_is_fitted_or_rejected(formulas):
    try:
        actual = fit_path_model("\n".join(" ".join(formula) for formula in formulas), TABLE)
    except InvalidInputError:
        return
    assert actual.fit["df"] >= 0
    assert all(value is None or np.isfinite(value) for value in actual.fit.values())
