import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tellwhy.access.principal import Principal
from tellwhy.core.errors import NotFoundError
from tellwhy.tutoring import queries, service, simulation
from tellwhy.tutoring.schemas import ClosingRatings
from tests.support.server import make_unique_name
from tests.support.tutoring.applet import (
    CAREFUL,
    HASTY,
    build_actions,
    build_learner_url,
    discover_tutor,
    import_learners,
    post_actions,
)

KINDS = ("why", "how", "why_now", "instead")


def fetch_explanations(api, hint):
    return {kind: api.get(f"/v1/hints/{hint}/explanation", kind=kind)["text"] for kind in KINDS}


def find_hint_name(api, tutor, activity):
    (hint,) = api.get_items(f"/v1/tutors/{tutor}/hints", activity=activity)
    return hint["hint"]


def enable_only_hint(api, tutor, activity):
    for hint in api.get_items(f"/v1/tutors/{tutor}/hints"):
        change = {"enabled": hint["activity"] == activity}
        api.request("PATCH", f"/v1/tutors/{tutor}/hints/{hint['hint']}", json=change)
    return f"/v1/tutors/{tutor}/hints/{find_hint_name(api, tutor, activity)}"


def test_hint_and_pacing_edits_take_effect(api, editable_tutor):
    edit = {"level_1": "Gently.", "level_2": "Firmly.", "highlight": ["#reset", "#step"]}
    api.request("PATCH", enable_only_hint(api, editable_tutor, "reset"), json=edit)
    api.request("PATCH", f"/v1/tutors/{editable_tutor}", json={"window": 15})
    hints = post_actions(api, editable_tutor, "a", build_actions((HASTY, 45)))
    assert {action: hint["text"] for action, hint in hints.items()} == {
        10: "Gently.",
        25: "Firmly.",
    }
    assert hints[25]["highlight"] == ["#reset", "#step"]

    api.request("PATCH", f"/v1/tutors/{editable_tutor}", json={"escalate": False})
    assert list(post_actions(api, editable_tutor, "b", build_actions((HASTY, 45)))) == [10]
    assert api.get(f"/v1/tutors/{editable_tutor}")["pacing"]["window"] == 15


def test_explanations_use_the_snapshot_taken_at_the_hint(api, editable_tutor):
    enable_only_hint(api, editable_tutor, "reset")
    actions = build_actions((HASTY, 50), (CAREFUL, 20))
    hints = post_actions(api, editable_tutor, "a", actions[:50])
    first, second = (fetch_explanations(api, hints[action]["id"]) for action in (10, 50))
    assert "“reset” in 4 of your 10 actions (40%)" in first["why"]
    assert "150 past learners" in first["how"] and "No other hint applied" in first["how"]
    assert "until it has seen 10 actions" in first["why_now"]
    assert first["instead"].startswith("Try to use “reset” less often.")
    assert "20 of your 50 actions" in second["why"]
    assert "this advice at action 10" in second["why_now"] and "still there" in second["why_now"]
    assert "first chance" in second["why_now"]

    post_actions(api, editable_tutor, "a", actions[50:])
    api.request("PATCH", f"/v1/tutors/{editable_tutor}", json={"gap": 3, "window": 5})
    assert fetch_explanations(api, hints[50]["id"]) == second


def test_explanations_include_ranking_and_alternatives(api, tutor):
    hints = post_actions(api, tutor.name, make_unique_name("learner"), build_actions((HASTY, 60)))
    texts = {action: fetch_explanations(api, hint["id"]) for action, hint in hints.items()}
    assert "ranked higher" not in texts[10]["how"] and "ranked higher" in texts[20]["how"]
    assert "last hint had come 10 actions earlier" in texts[20]["why_now"]
    assert all(by_kind["instead"].count("You could also") == 2 for by_kind in texts.values())
    assert not any("nan" in text.split() for by_kind in texts.values() for text in by_kind.values())


def test_analytics_count_hints_requests_and_ratings(api, tutor, editable_tutor):
    enable_only_hint(api, editable_tutor, "reset")
    api.request("PATCH", f"/v1/tutors/{editable_tutor}", json={"window": 60})
    ignored = post_actions(api, editable_tutor, "ignores", build_actions((HASTY, 80)))
    followed = post_actions(
        api, editable_tutor, "follows", build_actions((HASTY, 10), (CAREFUL, 60))
    )
    post_actions(api, editable_tutor, "careful", build_actions((CAREFUL, 3)))
    level_1_url, level_2_url = (f"/v1/hints/{ignored[action]['id']}" for action in (10, 70))
    for kind in ("why", "why", "how"):
        api.get(f"{level_1_url}/explanation", kind=kind)
    for _ in ("sent", "retried"):
        api.post(f"{level_1_url}/requests", {"kind": "other", "question": "Is it marked?"})
    api.post(f"{level_2_url}/requests", {"kind": "none"})
    researcher = api.with_role("researcher", tutor.dataset)
    researcher.get(f"/v1/hints/{followed[10]['id']}/explanation")
    for student, rating in (("ignores", 1), ("ignores", 5), ("follows", 3)):
        api.request(
            "PUT",
            f"{build_learner_url(editable_tutor, student)}/questionnaire",
            json={"why": rating},
        )

    base = f"/v1/analytics/tutors/{editable_tutor}"
    assert researcher.get_items(f"{base}/metrics") == [
        {"learners": 3, "learners_with_hints": 2, "hints_per_learner": 1, "hints_per_learner_sd": 1}
        | {"given": 3, "judged": 2, "followed": 1, "share_followed": 0.5}
        | {"share_with_request": 2 / 3, "share_explained": 1 / 3}
    ]
    rows = api.get_items(f"{base}/hints", hint=find_hint_name(api, editable_tutor, "reset"))
    assert [(row["given"], row["share_followed"]) for row in rows] == [(2, 0.5), (1, None)]

    def fetch_shares(by):
        rows = api.get_items(f"{base}/requests", by=by)
        return {(r["group"], r["kind"]): r["share"] for r in rows if r["requests"]}

    requested_kinds = ("why", "how", "other")
    assert fetch_shares("quarter") == {("quarter 1", k): 1 / 3 for k in requested_kinds} | {
        ("quarter 4", "none"): 1
    }
    assert fetch_shares("level") == (
        {("all", kind): 1 / 4 for kind in (*requested_kinds, "none")}
        | {("level 1", kind): 1 / 3 for kind in requested_kinds}
        | {("level 2", "none"): 1}
    )
    (rating,) = api.get_items(f"{base}/questionnaire", item="why")
    assert (rating["mean"], rating["sd"], rating["counts"]) == (
        4,
        pytest.approx(2**0.5),
        [0, 0, 1, 0, 1],
    )
    log = api.get_items(f"/v1/tutors/{editable_tutor}/requests", sort="id")
    assert [row["kind"] for row in log] == ["why", "why", "how", "other", "none"]
    assert log[3]["question"] == "Is it marked?"
    chart = api.get(f"{base}/charts/followed", format="vega-lite")
    assert chart["description"] == "using “reset” less, level 1: 1 of 2"
    actions = api.http.get(f"/v1/tutors/{editable_tutor}/actions?format=csv&student=careful").text
    assert len(actions.splitlines()) == 4 and "2026-03-02" in actions


def test_clusters_that_do_not_differ_give_no_hints(api):
    name = discover_tutor(
        api, import_learners(api, simulation.generate_learners(60, effect=0, length=40))
    )
    assert "gives no hints" in api.get(f"/v1/tutors/{name}")["verdict"]
    for action in build_actions((HASTY, 12)):
        decision = api.post(f"{build_learner_url(name, 'a')}/actions", action)
        assert decision == {"classification": None, "hint": None}
    assert "gives no hints" in api.http.get(f"/tutors/{name}").text
    for chart in ("followed", "levels", "questionnaire"):
        assert "<svg" in api.http.get(f"/v1/analytics/tutors/{name}/charts/{chart}").text


def test_discovery_reports_missing_input(api, tutor):
    with pytest.raises(Exception, match="needs 20 learners"):
        discover_tutor(api, api.create_dataset())
    with pytest.raises(Exception, match="no course 'other'"):
        discover_tutor(api, tutor.dataset, courses=["other"])
    conflict = api.http.post("/v1/tutors", json={"name": tutor.name, "dataset": tutor.dataset})
    assert conflict.status_code == 409


def test_callers_are_limited_to_their_scope(api, tutor):
    def create_student_client(student):
        response = api.post("/v1/tokens", {"dataset": tutor.dataset, "student": student})
        return api.with_key(response["token"])

    (action,), learner = build_actions((HASTY, 1)), build_learner_url(tutor.name, tutor.student)
    for client, read_status, post_status in (
        (api.with_role("integration", tutor.dataset), 200, 200),
        (api.with_role("integration", api.create_dataset()), 404, 404),
        (api.with_role("integration", tutor.dataset, courses=["applet"]), 404, 404),
        (api.with_role("researcher", tutor.dataset), 200, 403),
        (api.with_role("advisor", tutor.dataset, advisor="a"), 403, 403),
        (create_student_client(tutor.student), 200, 403),
        (create_student_client("s001"), 404, 403),
    ):
        assert client.http.get(f"/v1/hints/{tutor.hint}/explanation").status_code == read_status
        assert client.http.get(f"{learner}/hints").status_code == read_status
        assert client.http.post(f"{learner}/actions", json=action).status_code == post_status
    one_course = api.with_role("integration", tutor.dataset, courses=["applet"])
    url = f"{build_learner_url(tutor.name, 's002')}/actions"
    assert one_course.post(url, action)["classification"]


def test_erased_learner_is_deleted_and_not_recreated(api, tutor):
    student = make_unique_name("learner")
    student_url = f"/v1/datasets/{tutor.dataset}/students/{student}"
    hint = post_actions(api, tutor.name, student, build_actions((HASTY, 10)))[10]["id"]
    api.post(f"/v1/hints/{hint}/requests", {"kind": "other", "question": "Who sees this?"})
    assert "Who sees this?" in api.http.get(f"{student_url}/export").text

    api.wait_for_job(api.request("DELETE", student_url).json())
    assert post_actions(api, tutor.name, student, build_actions((HASTY, 10))) == {}
    assert api.http.get(f"/v1/hints/{hint}").status_code == 404
    assert api.http.get(f"{student_url}/export").status_code == 404


def test_deleting_a_learner_or_tutor_deletes_its_records(api, editable_tutor):
    post_actions(api, editable_tutor, "a", build_actions((CAREFUL, 10)))
    api.delete(build_learner_url(editable_tutor, "a"))
    hint = post_actions(api, editable_tutor, "a", build_actions((HASTY, 10)))[10]["id"]
    api.delete(f"/v1/tutors/{editable_tutor}")
    assert api.http.get(f"/v1/hints/{hint}").status_code == 404


def test_a_learner_deleted_in_the_middle_of_a_request_is_not_found(api, server, tutor):
    student = make_unique_name("learner")
    admin = Principal("k", "key", "admin", "admin", *[None] * 4)
    hint_id = post_actions(api, tutor.name, student, build_actions((HASTY, 10)))[10]["id"]
    with server.create_context().begin_transaction() as db:
        hint = queries.find_hint(db, admin, hint_id)
        learner = queries.find_learner(db, admin, tutor.name, student)
        api.delete(build_learner_url(tutor.name, student))

        assert hint.evidence["latest_hint"] is None
        with pytest.raises(NotFoundError):
            queries.get_hint_tutor(db, hint)
        with pytest.raises(NotFoundError):
            service.log_request(db, hint, "why")
        with pytest.raises(NotFoundError):
            service.save_ratings(db, learner, ClosingRatings(why=5))


def test_the_commands_and_the_example_client(api, server, tutor):
    name = make_unique_name("tutor")
    assert (
        "tend to learn less"
        in server.run_cli("tutor", "discover", name, "--dataset", tutor.dataset).stdout
    )
    edited = server.run_cli("tutor", "edit", name, "h1", "--level-1", "Look again.", "--json")
    assert json.loads(edited.stdout)["level_1"] == "Look again."

    key = api.with_role("integration", tutor.dataset).key
    example = Path(__file__).parents[3] / "docs" / "examples" / "tutor_client.py"
    input_lines = ["reset"] * 10 + ["?why", "?Is it marked?", "!4 5"]
    output = subprocess.check_output(
        [sys.executable, example, name, "s900"],
        input="\n".join(input_lines),
        env=os.environ | {"TELLWHY_URL": api.url, "TELLWHY_KEY": key},
        text=True,
    )
    assert "Hint: " in output and "of your 10 actions" in output
    report = server.run_cli("tutor", "report", name).stdout
    assert "I want to know why I get a hint." in report
    assert api.get_items(f"/v1/tutors/{name}/requests")[0]["question"] == "Is it marked?"
