from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import select

from tellwhy.decisions.orm import Answer, Decision
from tellwhy.studies.orm import Participant
from tests.support.studies.helpers import (
    advance_to_step,
    build_answer,
    build_task_table,
    create_open_study,
    create_study,
    finish_session,
    join_study,
    list_participants,
    send_join_request,
)

TWO_CONDITIONS = [{"name": "a"}, {"name": "b"}]


@pytest.fixture(scope="module")
def study(api):
    return create_open_study(api, tasks=2)


@pytest.fixture(scope="module")
def read_rows(server):
    context = server.create_context()

    def read_rows(table, name):
        with context.begin_transaction() as db:
            return db.scalars(select(table).where(table.study == name).order_by(table.id)).all()

    return read_rows


def test_second_token_resumes_but_cannot_read_or_erase_answers(api, study):
    first = join_study(api, *study, "returning")
    step = advance_to_step(first, "advised")
    resumed = join_study(api, *study, "returning")

    assert step.pop("your_answer") == "fail"
    assert resumed.get("/v1/stimuli/next") == step
    for guess in ("pass", "fail"):
        earlier = {"step": step["step"] - 1, "answer": guess}
        assert resumed.http.post("/v1/decisions", json=earlier).status_code == 409
    assert resumed.http.delete("/v1/participation").status_code == 403
    assert resumed.post("/v1/decisions", build_answer(step))["step"] == step["step"] + 1


@pytest.mark.parametrize("placeholder", ["{{%PROLIFIC_PID%}}", "%7B%7B%25PROLIFIC_PID%25%7D%7D"])
def test_placeholder_external_id_is_rejected(api, study, placeholder):
    response = send_join_request(api, *study, placeholder)
    assert response.status_code == 422
    assert "placeholder" in response.json()["detail"]


def test_concurrent_joins_get_unique_balanced_slots(api):
    name, code = create_open_study(api, conditions=TWO_CONDITIONS, assignment="between")
    with ThreadPoolExecutor(20) as threads:
        responses = list(
            threads.map(lambda i: send_join_request(api, name, code, f"id{i % 20}"), range(40))
        )
    assert {response.status_code for response in responses} == {201}
    rows = list_participants(api, name)
    assert sorted(row["place"] for row in rows) == list(range(20))
    assert Counter(row["condition"] for row in rows) == {"a": 10, "b": 10}


def test_duplicate_answer_is_idempotent_and_different_answer_conflicts(api, read_rows):
    name, code = create_open_study(api)
    participant = join_study(api, name, code)
    answer = build_answer(advance_to_step(participant, "advised"))
    with ThreadPoolExecutor(6) as threads:
        responses = list(threads.map(lambda _: participant.post("/v1/decisions", answer), range(6)))
    assert all(response == responses[0] for response in responses)
    assert participant.http.post("/v1/decisions", json=answer | {"trust": 1}).status_code == 409
    assert [row.trust for row in read_rows(Decision, name)] == [4]


@pytest.mark.parametrize(
    ("override", "status"),
    [({"answer": "maybe"}, 422), ({"trust": None}, 422), ({"trust": 6}, 422), ({"step": 9}, 409)],
)
def test_invalid_answer_does_not_advance_the_session(api, study, override, status):
    participant = join_study(api, *study)
    step = advance_to_step(participant, "advised")
    assert (
        participant.http.post("/v1/decisions", json=build_answer(step) | override).status_code
        == status
    )
    assert participant.get("/v1/stimuli/next") == step


def test_withdrawal_erases_answers_and_frees_the_slot(api, read_rows):
    questionnaires = [{"name": "mood", "items": [{"id": "calm", "text": "I am calm."}]}]
    name, code = create_open_study(api, tasks=1, max_participants=1, questionnaires=questionnaires)
    participant = join_study(api, name, code, "leaver")
    finish_session(participant)
    assert "full" in send_join_request(api, name, code, "next").json()["detail"]

    participant.delete("/v1/participation")
    assert read_rows(Decision, name) == read_rows(Answer, name) == []
    assert participant.http.get("/v1/stimuli/next").status_code == 401
    assert send_join_request(api, name, code, "leaver").status_code == 409
    join_study(api, name, code, "next")
    assert [(row["place"], row["withdrawn"]) for row in list_participants(api, name)] == [
        (0, True),
        (0, False),
    ]


def test_slot_of_inactive_participant_is_reassigned(api):
    name, code = create_open_study(
        api, tasks=2, conditions=TWO_CONDITIONS, assignment="between", abandon_minutes=1e-6
    )
    finish_session(join_study(api, name, code))
    join_study(api, name, code)
    join_study(api, name, code)
    assert [row["condition"] for row in list_participants(api, name)] == ["a", "b", "b"]


def test_conditions_determine_payloads_and_logged_rows(api, read_rows):
    conditions = [
        {
            "name": "bare",
            "parts": ["importances"],
            "levels": [3],
            "wording": {"advice": "AI: {advice}"},
        },
        {"name": "alone", "advice": False},
        {"name": "direct", "unaided": False, "levels": [1]},
    ]
    name, code = create_open_study(api, tasks=3, conditions=conditions)
    steps = [step for step in finish_session(join_study(api, name, code)) if "task" in step]
    assert [step["kind"] for step in steps] == ["unaided", "advised", "unaided", "advised"]
    bare = steps[1]
    assert bare["advice_text"] == f"AI: {bare['advice']}"
    assert bare["features"] == [] and bare["importances"] and "contributions" not in bare
    logged = [(r.condition, r.level, r.initial, bool(r.advice)) for r in read_rows(Decision, name)]
    assert logged == [
        ("bare", 3, "fail", True),
        ("alone", None, "fail", False),
        ("direct", 1, None, True),
    ]


def test_advice_is_omitted_until_the_delay_ends(api):
    name, code = create_open_study(api, conditions=[{"name": "slow", "delay_seconds": 600}])
    participant = join_study(api, name, code)
    waiting = advance_to_step(participant, "wait")
    assert "advice" not in waiting and waiting["wait_seconds"] > 500
    early = {"step": waiting["step"], "answer": "pass", "trust": 3}
    assert participant.http.post("/v1/decisions", json=early).status_code == 409


def test_failed_checks_are_counted_and_items_reverse_scored(api, read_rows):
    items = [{"id": "up", "text": "Up."}, {"id": "down", "text": "Down.", "reverse": True}]
    checks = [
        {"question": "Pick red.", "options": ["red", "blue"], "answer": "red", "after_task": 0},
        {"question": "Pick blue.", "options": ["red", "blue"], "answer": "blue", "after_task": 1},
    ]
    questionnaires = [{"name": "mood", "when": "after", "items": items}]
    name, code = create_open_study(
        api, tasks=1, attention_checks=checks, questionnaires=questionnaires
    )
    finish_session(join_study(api, name, code))
    assert list_participants(api, name)[0]["failed_checks"] == 1
    values = {row.item: row.value for row in read_rows(Answer, name)}
    assert values == {"check_1": 1, "check_2": 0, "up": 2, "down": 4}


def test_a_withdrawn_stimulus_is_skipped_and_its_decisions_stay(api, read_rows):
    name, code = create_open_study(api, task_table=build_task_table(2))
    participant = join_study(api, name, code)
    step = participant.post("/v1/decisions", build_answer(advance_to_step(participant, "advised")))
    [decision] = read_rows(Decision, name)
    [stimulus] = api.get_items(f"/v1/studies/{name}/stimuli", task=decision.task)
    api.delete(f"/v1/studies/{name}/stimuli/{stimulus['id']}")

    next_step = participant.post("/v1/decisions", build_answer(step))
    assert (next_step["task"], next_step["kind"]) == (2, "unaided") and next_step["notice"]
    finish_session(participant)
    assert [row.task == decision.task for row in read_rows(Decision, name)] == [True] + [False] * 3


def test_only_the_pilot_link_works_before_opening_and_none_after_closing(api):
    name = create_study(api, tasks=1)
    pilot = api.post(f"/v1/studies/{name}/pilot")["join_code"]
    join_study(api, name, pilot, "same")
    assert send_join_request(api, name, "WRONG", "same").status_code == 404

    code = api.post(f"/v1/studies/{name}/open")["join_code"]
    participant = join_study(api, name, code, "same")
    assert [row["pilot"] for row in list_participants(api, name)] == [True, False]
    api.post(f"/v1/studies/{name}/close")
    assert send_join_request(api, name, code, "late").status_code == 409
    assert (
        participant.http.post("/v1/decisions", json={"step": 0, "answer": "agree"}).status_code
        == 409
    )
    participant.delete("/v1/participation")


def test_erase_command_accepts_label_or_external_id(api, server, read_rows):
    name, code = create_open_study(api, tasks=1)
    for external_id in ("first", "class/7 b", "stays"):
        finish_session(join_study(api, name, code, external_id))
    for identifier in ("p0001", "class/7 b"):
        assert "erased" in server.run_cli("study", "erase", name, identifier).stdout
    assert {row.participant for row in read_rows(Decision, name)} == {"p0003"}
    assert [row.external_id for row in read_rows(Participant, name)] == [None, None, "stays"]
    assert (
        "no such participant" in server.run_cli("study", "erase", name, "first", check=False).stderr
    )


def test_close_and_delete_commands_require_confirmation(server, api):
    name, code = create_open_study(api)
    finish_session(join_study(api, name, code))
    join_study(api, name, code)
    assert "still be answering: 1." in server.run_cli("study", "close", name, check=False).stderr
    assert "Aborted" in server.run_cli("study", "delete", name, check=False).stderr
    assert api.get(f"/v1/studies/{name}")["state"] == "open"
    server.run_cli("study", "close", name, "--yes")
    server.run_cli("study", "delete", name, "--yes")
    assert not api.get_items("/v1/studies", name=name)
