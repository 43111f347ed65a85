"""Both protocols over HTTP, from synthetic courses to the decision log."""

import json
import re
from collections import Counter

import polars as pl
import pytest

from tellwhy.datasets.profile import Profile
from tellwhy.datasets.synthetic import PROFILE
from tellwhy.studies.sessions.simulation import SimulatedBehaviour
from tellwhy_api.cli import participant_simulation
from tellwhy_api.cli.client import ApiError
from tests.support.server import make_unique_name
from tests.support.studies.helpers import (
    SMALL_DESIGN,
    advance_to_step,
    build_answer,
    create_open_study,
    create_study,
    finish_session,
    import_dataset,
    join_study,
    list_decisions,
)

FAMILIES = ["expert", "featuretools", "tsfresh"]

LARGE_SETS = {"features_per_set": 10, "accuracy_band": None, "pool": 2, "tasks": 3}


@pytest.fixture(scope="module")
def trust_study(api, study_dataset):
    return create_open_study(api, datasets=[study_dataset], as_of_day=55)


@pytest.fixture(scope="module")
def session_steps(api, trust_study):
    return finish_session(join_study(api, *trust_study, "first"))


def test_each_family_has_four_distinct_sets_of_five_in_the_band(api, trust_study):
    sets = api.get(f"/v1/studies/{trust_study[0]}")["materials"]["sets"]
    names = {frozenset(feature["name"] for feature in item["features"]) for item in sets}
    assert Counter(item["source"] for item in sets) == dict.fromkeys(FAMILIES, 4)
    assert len(names) == 12 and {len(item) for item in names} == {5}
    assert all(0.70 <= item["cross_validated_accuracy"] <= 0.75 for item in sets)


def test_no_family_uses_both_a_count_and_its_rank(api, study_dataset):
    study = create_study(
        api, datasets=[study_dataset], **SMALL_DESIGN | {"sets_per_family": 3}, **LARGE_SETS
    )
    sets = api.get(f"/v1/studies/{study}")["materials"]["sets"]
    names = {feature["name"] for item in sets for feature in item["features"]}
    assert any(name.endswith("__rank") for name in names)
    assert len({name.removesuffix("__rank") for name in names}) == len(names)


def test_a_stimulus_has_its_students_real_outcome(api, trust_study, study_tables):
    stimuli = pl.DataFrame(api.get_items(f"/v1/studies/{trust_study[0]}/stimuli"))
    joined = stimuli.join(study_tables["enrolments"], ["course", "student"])
    assert joined.height == stimuli.height == 144
    assert (joined["truth"] == joined["outcome"]).all()


def test_session_has_36_advised_decisions_and_9_with_wrong_advice(api, trust_study, session_steps):
    log = list_decisions(api, trust_study[0], participant="p0001")
    wrong = Counter(row["condition"] for row in log if row["advice"] != row["truth"])
    assert Counter(row["condition"] for row in log) == dict.fromkeys(FAMILIES, 12)
    assert wrong == dict.fromkeys(FAMILIES, 3)


def test_no_payload_leaks_hidden_fields(api, trust_study, session_steps):
    sets = api.get(f"/v1/studies/{trust_study[0]}")["materials"]["sets"]
    raw = [feature["name"] for item in sets for feature in item["features"]]
    text = json.dumps(session_steps)
    assert not re.search(r"s\d{4}|SYN-|\"truth\"|\"result\"|gender|" + "|".join(FAMILIES), text)
    assert not any(json.dumps(name) in text for name in raw)
    for step in session_steps:
        level = step.get("level", 0)
        visible = [part in step for part in ("advice", "facts", "importances", "contributions")]
        assert visible == [level >= 1, level >= 1, level >= 2, level >= 3]


def test_contributions_sum_to_the_model_output(session_steps):
    explained = [step for step in session_steps if step.get("level") == 3]
    assert len(explained) == 12
    for step in explained:
        total = step["base"] + sum(item["contribution"] for item in step["contributions"])
        assert total == pytest.approx(step["output"])
        assert step["advice"] == step["towards"][total >= 0.5]


def test_simulated_effects_are_recovered_in_a_separate_cohort(api, trust_study, session_steps):
    follow = {"expert": 0.9, "featuretools": 0.6, "tsfresh": 0.3}
    participant_simulation.simulate_participants(
        api, trust_study[0], 18, SimulatedBehaviour(follow, repeat_probability=0, participant_sd=0)
    )
    url_path = f"/v1/analytics/studies/{trust_study[0]}/metrics"
    actual = {
        row["condition"]: row["agreement"] for row in api.get_items(url_path, cohort="simulated")
    }
    assert actual == pytest.approx(follow, abs=0.1)
    assert {row["participants"] for row in api.get_items(url_path)} == {1}


def test_the_same_seed_gives_the_same_study(api, study_dataset):
    first, second = (
        create_study(api, datasets=[study_dataset], **SMALL_DESIGN, tasks=4) for _ in range(2)
    )
    hashes = {api.get(f"/v1/studies/{name}/preregistration")["sha256"] for name in (first, second)}
    assert len(hashes) == 1


def test_an_unreachable_band_fails_with_the_nearest_accuracy(api, study_dataset):
    name = make_unique_name("study")
    with pytest.raises(ApiError, match=r"nearest accuracy outside it was 0\.7\d\d"):
        create_study(
            api, name=name, datasets=[study_dataset], accuracy_band=[0.97, 1], **SMALL_DESIGN
        )
    assert api.get_items("/v1/studies", name=name) == []


def test_study_on_private_data_cannot_be_opened_or_piloted(api, server, study_tables):
    name = create_study(
        api, datasets=[import_dataset(server, study_tables, Profile())], **SMALL_DESIGN, tasks=4
    )
    for action in ("open", "pilot"):
        response = api.http.post(f"/v1/studies/{name}/{action}")
        assert response.status_code == 409 and "fit_to_show" in response.json()["detail"]


def test_erasing_a_student_withdraws_their_stimulus_and_keeps_its_decisions(
    api, server, study_tables
):
    dataset = import_dataset(server, study_tables, PROFILE)
    name, code = create_open_study(api, datasets=[dataset], **SMALL_DESIGN, tasks=2)
    participant = join_study(api, name, code)
    participant.post("/v1/decisions", build_answer(advance_to_step(participant, "advised")))
    [decision] = list_decisions(api, name)
    [stimulus] = api.get_items(f"/v1/studies/{name}/stimuli", task=decision["task"])

    erasure = api.request("DELETE", f"/v1/datasets/{dataset}/students/{stimulus['student']}")
    api.wait_for_job(erasure.json())
    assert api.get_items(f"/v1/studies/{name}/stimuli", student=stimulus["student"]) == []
    assert finish_session(participant)[0]["task"] == 2
    tasks = [row["task"] for row in list_decisions(api, name)]
    assert [task == decision["task"] for task in tasks] == [True, False, False, False]


def test_the_interpretability_protocol_shows_the_result_only_after_deciding(api, study_dataset):
    name, code = create_open_study(api, protocol="interpretability", datasets=[study_dataset])
    steps = finish_session(join_study(api, name, code))
    kinds = Counter(step["kind"] for step in steps if "task" in step)
    assert kinds == {"unaided": 20, "advised": 20, "rating": 20, "verification": 1}
    assert {step["kind"] for step in steps if "result" in step} == {"rating", "verification"}
    rated = {item["text"] for step in steps for item in step.get("items", ())}
    assert 15 < len(rated) <= 30
    assert len(list_decisions(api, name)) == 20


def test_bonus_ranks_by_accuracy_and_is_the_only_export_of_external_ids(api):
    name, code = create_open_study(api, levels=[1], bonus={"share": 0.25, "amount": 3})
    finish_session(
        join_study(api, name, api.post(f"/v1/studies/{name}/pilot")["join_code"], "colleague")
    )
    assert api.get_items(f"/v1/studies/{name}/bonuses") == []
    for number in range(3):
        finish_session(join_study(api, name, code, f"follower{number}"))
    finish_session(
        join_study(api, name, code, "oracle"),
        lambda step: build_answer(step | {"result": "pass" if "task" in step else None}),
    )
    assert api.get_items(f"/v1/studies/{name}/bonuses") == [
        {"external_id": "oracle", "participant": "p0005", "accuracy": 1, "amount": 3}
    ]
    for table in ("participants", "decisions"):
        assert "oracle" not in api.http.get(f"/v1/studies/{name}/{table}?format=csv").text
