import io
import json

import numpy as np
import polars as pl
import pytest

from tellwhy_api.cli.client import ApiError
from tests.support.fairness.populations import generate_small_class
from tests.support.fairness.requests import LOW_GROUP, SURVEY_ITEMS, submit_form, train_model
from tests.support.server import make_unique_name

SMALL_CLASS = generate_small_class(np.random.default_rng(0))
MEDIATION = "formative ~ a*prepared\nsummative ~ b*formative + prepared\nindirect := a*b"


@pytest.fixture(scope="module")
def dataset(surveyed_dataset):
    return surveyed_dataset


@pytest.fixture(scope="module")
def model(api, dataset):
    return train_model(api, dataset)


@pytest.fixture(scope="module")
def comparison(api, model):
    return api.run_job(
        f"/v1/models/{model}/trade-offs", {"fairness": {"method": "adversarial", **LOW_GROUP}}
    )


def fetch_table(api, analysis, name):
    response = api.request("GET", f"/v1/analyses/{analysis['id']}/tables/{name}?format=parquet")
    return pl.read_parquet(io.BytesIO(response.content))


def assert_charts_render(api, analysis):
    for chart in analysis["charts"]:
        url = f"/v1/analyses/{analysis['id']}/charts/{chart}"
        assert api.request("GET", url).text.startswith("<svg")
        assert api.get(url, format="vega-lite")["description"]


def test_survey_group_is_audited_on_the_model_card(api, dataset, model, survey_answers):
    students = pl.DataFrame(api.get_items(f"/v1/datasets/{dataset}/tables/students")).sort(
        "student"
    )
    total = survey_answers.sort("student").select(SURVEY_ITEMS).sum_horizontal()
    assert students["preparedness_score"].to_list() == total.to_list()
    assert (students["preparedness"] == "low").to_list() == (total < total.mean()).to_list()

    audit = api.get(f"/v1/models/{model}")["audit"]
    audited = {item["attribute"] for item in audit["attributes"]}
    assert {"gender", "disability", "preparedness"} <= audited
    assert "preparedness_score" not in audited
    assert api.get(f"/v1/models/{model}/audit") == audit


def test_later_survey_is_split_at_the_overall_mean(api, dataset, model, survey_answers):
    first = submit_form(api, dataset, "surveys", survey_answers.head(1000), name="late")
    second = submit_form(api, dataset, "surveys", survey_answers.tail(-1000), name="late")
    assert first["students"] == 1000
    assert second["cut"] == pytest.approx(
        survey_answers.select(SURVEY_ITEMS).sum_horizontal().mean()
    )
    late, early = (
        api.get(f"/v1/models/{model}/audit", attribute=name)["attributes"][0]["groups"]
        for name in ("late", "preparedness")
    )
    assert late == early
    for report in (second, first):
        api.delete(f"/v1/datasets/{dataset}/imports/{report['import']}")
    assert api.http.get(f"/v1/models/{model}/audit?attribute=late").status_code == 422


def test_a_survey_never_overwrites_an_imported_attribute(api, survey_answers):
    dataset = api.create_dataset()
    api.upload_tables(dataset, {"students": survey_answers.select("student", band=pl.lit("A"))})
    with pytest.raises(ApiError, match="Attribute `band` already exists"):
        submit_form(api, dataset, "surveys", survey_answers, name="band")


def test_a_pair_is_audited_as_its_combinations(api, model):
    pair = {"attribute": ["gender", "preparedness"]}
    rows = api.get_items(f"/v1/models/{model}/audit/groups", measure="tpr", **pair)
    assert [row["group"] for row in rows] == ["F × high", "F × low", "M × high", "M × low"]
    assert (
        sum(row["students"] for row in rows) == api.get(f"/v1/models/{model}")["audit"]["students"]
    )
    assert "F × low" in api.request("GET", f"/v1/models/{model}/audit/chart", params=pair).text


def test_audit_charts_match_the_cards_p_values(api, model):
    for item in api.get(f"/v1/models/{model}")["audit"]["attributes"]:
        url = f"/v1/models/{model}/audit/chart"
        plotted = api.get(url, format="vega-lite", show=item["attribute"])["data"]["values"]
        expected = [gap["p_holm"] for group in item["groups"] for gap in group["gaps"].values()]
        assert sorted(row["p_holm"] for row in plotted) == sorted(expected)


def test_certificate_contains_its_parameters(api, certified_model):
    card = api.get(f"/v1/models/{certified_model}")
    certificate = card["certificate"]
    assert (certificate["group"], certificate["others"]) == (["low"], ["high"])
    assert (certificate["epsilon"], certificate["delta"]) == (0.35, 0.05)
    assert abs(certificate["tpr_gap"]) < certificate["bound"] <= 0.35
    assert certificate["threshold"] == card["threshold"]
    assert f"Tested on the {certificate['safety_students']}" in card["evaluation"]["description"]


def test_a_returning_student_is_flagged_by_the_certified_model(api, fairness_tables):
    """Identical records under new ids are necessarily scored by the certified fit."""
    names = "courses", "enrolments", "events", "submissions", "assessments"
    originals = {name: fairness_tables[name] for name in names}

    def copy_course(frame, course, prefix):
        rows = frame.filter(course="SYN-1").with_columns(course=pl.lit(course))
        return rows.with_columns(pl.col("^student$").str.replace("^", prefix))

    dataset = api.create_dataset()
    copies = {
        n: [f, copy_course(f, "same", ""), copy_course(f, "new", "n")] for n, f in originals.items()
    }
    api.upload_tables(dataset, {name: pl.concat(frames) for name, frames in copies.items()})
    fairness = {"method": "seldonian", "attribute": "gender", "group": ["F"], "epsilon": 0.3}
    name = train_model(api, dataset, fairness=fairness, train_courses=["SYN-1", "SYN-2", "SYN-3"])
    result = api.run_job(f"/v1/models/{name}/scorings", {"courses": ["same", "new"]})
    assert all(scoring["published"] for scoring in result["scorings"])
    same, new = (
        [
            row["risk"]
            for row in api.get_items(f"/v1/models/{name}/predictions", course=c, sort="student")
        ]
        for c in ("same", "new")
    )
    assert len(same) > 300 and same == pytest.approx(new)


def test_no_solution_stores_no_model(api, dataset):
    name = make_unique_name("model")
    with pytest.raises(ApiError, match=r"No solution found.*Epsilon 0\.\d+ would"):
        train_model(
            api, dataset, name, fairness={"method": "seldonian", "epsilon": 0.02, **LOW_GROUP}
        )
    assert api.http.get(f"/v1/models/{name}").status_code == 404


def test_fair_model_contributions_sum_to_the_risk(api, dataset, certified_model):
    adversarial_model = train_model(api, dataset, fairness={"method": "adversarial", **LOW_GROUP})
    assert api.get(f"/v1/models/{adversarial_model}")["hiding"]["adversary_auc"] < 0.56
    for name in (certified_model, adversarial_model):
        (scoring,) = api.run_job(f"/v1/models/{name}/scorings", {"courses": ["SYN-1"]})["scorings"]
        for row in api.get(f"/v1/models/{name}/predictions", limit=5)["items"]:
            full = api.get(f"/v1/predictions/{row['id']}/explanation", level=3)
            output = full["base"] + sum(part["contribution"] for part in full["contributions"])
            assert 1 / (1 + np.exp(-output)) == pytest.approx(row["risk"], abs=1e-4)
    # Every feature favours the prepared group, so the adversarial fit must reverse some.
    assert not scoring["published"] and "against some students" in scoring["note"]


def test_a_comparison_gives_its_curve_distributions_and_shift(api, comparison):
    figures = comparison["figures"]
    assert figures["adversary_auc_after"] < figures["adversary_auc_before"] - 0.05
    curve = fetch_table(api, comparison, "trade-off").filter(method="seldonian")
    assert curve["gap"][-1] < curve["gap"][0] / 2
    shares = (
        fetch_table(api, comparison, "distributions")
        .group_by("model", "group")
        .agg(pl.sum("share"))
    )
    assert shares["share"].to_list() == pytest.approx([1] * 4)
    assert fetch_table(api, comparison, "shift")["change"].abs().max() > 0.05
    assert_charts_render(api, comparison)


def test_sweep_uses_candidate_rows_and_reports_inestimable_quantiles(api, certified_model):
    sweep = api.run_job(f"/v1/models/{certified_model}/sweeps", {"quantiles": [0.4, 0.01]})
    card = api.get(f"/v1/models/{certified_model}")
    candidates = card["audit"]["students"] - card["certificate"]["safety_students"]
    assert sweep["figures"]["students"] == candidates
    rows = fetch_table(api, sweep, "sweep")
    assert rows["gap"].is_null().to_list() == [True, True, False, False]
    assert rows["note"][0].startswith("Cannot estimate")
    assert_charts_render(api, sweep)


def test_paths_are_stable_across_csv_dialects_and_resampling(api, dataset):
    baseline = submit_form(api, dataset, "path-analyses", SMALL_CLASS, syntax=MEDIATION)
    european = (
        SMALL_CLASS.rename(str.upper).write_csv(separator=";", decimal_comma=True).encode("utf-16")
    )
    files, url = {"file": ("klasse.csv", european)}, f"/v1/datasets/{dataset}/path-analyses"
    other = api.run_job(url, files=files, data={"syntax": MEDIATION})
    assert fetch_table(api, baseline, "paths").equals(fetch_table(api, other, "paths"))

    resampled = submit_form(api, dataset, "simulations", SMALL_CLASS, rows=5000)
    large = submit_form(api, dataset, "path-analyses", syntax=MEDIATION, simulation=resampled["id"])
    small, actual = (
        fetch_table(api, item, "paths")["std_all"].to_list() for item in (baseline, large)
    )
    assert actual == pytest.approx(small, abs=0.03)
    assert "grown from a smaller table" in large["findings"][-1]
    assert_charts_render(api, baseline)
    assert_charts_render(api, resampled)


def test_model_rows_can_be_analysed_resampled_and_compared(api, dataset, model):
    syntax = "active_days ~ preparedness_score; score ~ active_days + preparedness_score"
    paths = fetch_table(
        api, submit_form(api, dataset, "path-analyses", syntax=syntax, model=model), "paths"
    )
    assert paths["z"][0] > 2
    resampled = submit_form(api, dataset, "simulations", model=model, rows=2000)
    body = {"fairness": {"method": "seldonian", **LOW_GROUP}, "simulation": resampled["id"]}
    compared = api.run_job(f"/v1/models/{model}/trade-offs", body)
    assert compared["figures"]["students"] == 2000
    assert "grown from a smaller table" in compared["findings"][-1]


@pytest.mark.parametrize(
    ("route", "fields", "message"),
    [
        ("path-analyses", {"syntax": "a ~ b"}, "exactly one of"),
        ("path-analyses", {"syntax": "a ~ b", "simulation": "none"}, "no simulation"),
        ("simulations", {"model": "absent"}, "no model"),
        ("surveys", {}, "file"),
    ],
)
def test_missing_table_is_rejected(api, dataset, route, fields, message):
    with pytest.raises(ApiError, match=message):
        submit_form(api, dataset, route, **fields)


def test_invalid_number_is_reported_with_its_row(api, dataset):
    posts = pl.col("posts").cast(pl.String)
    invalid = SMALL_CLASS.with_columns(
        posts=pl.when(pl.int_range(123) == 5).then(pl.lit("x")).otherwise(posts)
    )
    with pytest.raises(ApiError, match="row 7: `posts` is 'x'"):
        submit_form(api, dataset, "simulations", invalid)


def test_analyses_are_scoped_to_their_dataset_and_can_be_deleted(api, dataset, model):
    resampled = submit_form(api, dataset, "simulations", SMALL_CLASS, rows=100)
    other_dataset = api.create_dataset()
    other_client = api.with_role("researcher", other_dataset)
    url = f"/v1/analyses/{resampled['id']}"
    for forbidden_url in (url, f"{url}/tables/rows", f"/v1/models/{model}/audit"):
        assert other_client.http.get(forbidden_url).status_code == 404
    for source in ({"model": model}, {"simulation": resampled["id"]}):
        with pytest.raises(ApiError, match="There is no"):
            submit_form(other_client, other_dataset, "path-analyses", syntax=MEDIATION, **source)
    assert resampled in api.get_items(f"/v1/datasets/{dataset}/analyses", kind="simulation")
    api.delete(url)
    assert api.http.get(url).status_code == 404


def test_commands_audit_and_save_an_analysis(server, dataset, model, tmp_path):
    output = server.run_cli("fairness", "audit", model, "--attribute", "preparedness").stdout
    assert "calibration" in output
    SMALL_CLASS.write_csv(tmp_path / "class.csv")
    (tmp_path / "model.txt").write_text(MEDIATION)
    options = ["--file", tmp_path / "class.csv", "--out", tmp_path / "out", "--json"]
    result = server.run_cli("fairness", "paths", dataset, tmp_path / "model.txt", *options)
    assert json.loads(result.stdout)["figures"]["n"] == 123
    saved = {file.name for file in (tmp_path / "out").iterdir()}
    assert saved == {"paths.csv", "effects.csv", "fit.csv", "paths.svg"}


def test_command_options_override_the_models_fairness_settings(server, certified_model):
    result = server.run_cli(
        "fairness", "sweep", certified_model, "--quantile", "0.4", "--delta", "0.1", "--json"
    )
    request = json.loads(result.stdout)["request"]["fairness"]
    assert request == {"method": "seldonian", "epsilon": 0.35, "delta": 0.1, **LOW_GROUP}
