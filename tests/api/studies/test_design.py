import hashlib

import pytest

from tellwhy.studies.design import parser
from tests.support.server import make_unique_name
from tests.support.studies.helpers import (
    build_task_table,
    create_open_study,
    create_study,
    finish_session,
    join_study,
)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"taks": 3}, "no such field"),
        ({"task_table": None}, "needs `datasets`"),
        ({"tasks": 9}, "can have only 8"),
        ({"wrong_share": 0.5}, "4 of them with wrong advice"),
        (
            {"tasks": 3, "conditions": [{"name": "a"}, {"name": "b"}]},
            "`tasks` is 3, not a multiple",
        ),
        ({"conditions": [{"name": "a", "advice": False, "unaided": False}]}, "are both false"),
        ({"primary_outcomes": ["happiness"]}, "'happiness' is unknown"),
        ({"completion_url": "javascript:alert(1)"}, "completion_url"),
        ({"task_table": build_task_table(1) * 2}, "is duplicated"),
        ({"protocol": "external"}, "`external` has no tasks"),
        ({"task_table": [{"task": "1", "advice": "Pass", "truth": "pass"}]}, "Use one spelling"),
    ],
)
def test_invalid_design_is_rejected_and_not_stored(api, settings, message):
    name = make_unique_name("study")
    body = {"name": name, "protocol": "trust", "task_table": build_task_table()} | settings
    response = api.http.post("/v1/studies", json=body)
    assert response.status_code == 422 and message in response.json()["detail"]
    assert api.http.get(f"/v1/studies/{name}").status_code == 404


def test_opening_freezes_all_but_the_recruitment(api, server, tmp_path):
    name, _ = create_open_study(api)
    study_path = f"/v1/studies/{name}"
    design_hash = api.get(study_path)["design_hash"]
    assert api.http.patch(study_path, json={"exclusions": {"min_seconds": 2}}).status_code == 409
    assert api.http.patch(study_path, json={"max_participants": 5}).status_code == 200
    assert api.http.patch(study_path, json={"max_participants": 0}).status_code == 422

    server.run_cli("study", "preregister", name, "--output", tmp_path / "design.json")
    assert hashlib.sha256((tmp_path / "design.json").read_bytes()).hexdigest() == design_hash
    for changes, is_equal in (({}, True), ({"seed": 1}, False)):
        clone = make_unique_name("clone")
        api.post(f"{study_path}/clones", {"name": clone, "max_participants": None} | changes)
        assert (api.post(f"/v1/studies/{clone}/open")["design_hash"] == design_hash) == is_equal


def test_changing_a_draft_deletes_pilot_participants(api):
    name = create_study(api, tasks=1)
    code = api.post(f"/v1/studies/{name}/pilot")["join_code"]
    finish_session(join_study(api, name, code))
    changed = api.request("PATCH", f"/v1/studies/{name}", json={"tasks": 2}).json()
    assert changed["turnout"] == []
    assert finish_session(join_study(api, name, code))[-2]["tasks"] == 2


def test_a_researcher_sees_only_their_datasets_studies(api):
    owner, other = (api.with_role("researcher", api.create_dataset()) for _ in range(2))
    name = create_study(owner)
    assert [study["name"] for study in owner.get_items("/v1/studies")] == [name]
    assert other.get_items("/v1/studies") == []
    assert other.http.get(f"/v1/studies/{name}/stimuli").status_code == 404
    body = {"name": name, "protocol": "trust", "datasets": [owner.get("/v1/me")["dataset"]]}
    assert other.http.post("/v1/studies", json=body).status_code == 404


def test_set_option_keeps_text_verbatim(api, server):
    name = create_study(api)
    verbatim = {
        "title": "Study #3",
        "consent": "Note: optional.\n\nAsk us.",
        "completion_code": "0123",
    }
    settings = [*(f"{key}={value}" for key, value in verbatim.items()), "tasks=2", "levels=[1, 3]"]
    server.run_cli(
        "study", "change", name, *(word for item in settings for word in ("--set", item))
    )
    design = api.get(f"/v1/studies/{name}")["design"]
    assert {key: design[key] for key in verbatim} == verbatim
    assert (design["tasks"], design["levels"]) == (2, [1, 3])
    assert parser.parse_yaml("options: [12:30, 007, 7]", "study.yaml") == {
        "options": ["12:30", "007", 7]
    }


def test_clone_drops_completion_code_and_url(api):
    name = create_study(
        api, completion_code="FIRST", completion_url="https://example.org/?cc=FIRST"
    )
    clone = api.post(f"/v1/studies/{name}/clones", {"name": make_unique_name("clone")})
    assert clone["completion_code"] != "FIRST"
    assert clone["design"]["completion_url"] is None
