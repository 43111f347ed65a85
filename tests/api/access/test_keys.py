import json
import time

import pytest

from tellwhy_api.cli.client import ApiError


def get_status(client, path="/v1/me"):
    return client.http.get(path).status_code


def test_a_missing_key_returns_a_problem_document(api):
    response = api.with_key(None).http.get("/v1/datasets")
    assert response.status_code == 401
    assert response.headers["content-type"] == "application/problem+json"
    assert "Authorization" in response.json()["detail"]


def test_a_key_is_scoped_to_its_dataset(api):
    scoped_dataset, other_dataset = api.create_dataset(), api.create_dataset()
    researcher = api.with_role("researcher", scoped_dataset)
    assert [item["name"] for item in researcher.get_items("/v1/datasets")] == [scoped_dataset]
    assert get_status(researcher, f"/v1/datasets/{other_dataset}") == 404
    assert get_status(researcher, "/v1/keys") == 403


def test_rotation_revokes_the_old_secret_and_its_tokens(api):
    created = api.post(
        "/v1/keys", {"name": "lms", "role": "integration", "dataset": api.create_dataset()}
    )
    old = api.with_key(created["key"])
    student = api.with_key(old.post("/v1/tokens", {"student": "s1"})["token"])
    assert student.get("/v1/me")["student"] == "s1"

    new = api.with_key(api.post(f"/v1/keys/{created['id']}/rotate")["key"])
    assert (get_status(old), get_status(student), get_status(new)) == (401, 401, 200)
    api.delete(f"/v1/keys/{created['id']}")
    assert get_status(new) == 401


def test_a_token_expires(api):
    body = {"student": "s1", "dataset": api.create_dataset(), "seconds": 1}
    student = api.with_key(api.post("/v1/tokens", body)["token"])
    time.sleep(1.1)
    assert get_status(student) == 401


def test_a_token_cannot_exceed_the_scope_of_its_key(api):
    lms = api.with_role("integration", api.create_dataset(), courses=["A"])
    with pytest.raises(ApiError, match="no course 'B'"):
        lms.post("/v1/tokens", {"advisor": "a1", "courses": ["B"]})
    token = lms.post("/v1/tokens", {"student": "s1"})["token"]
    assert api.with_key(token).get("/v1/me")["courses"] == ["A"]


def test_deleting_a_dataset_revokes_its_keys(api):
    dataset = api.create_dataset()
    researcher = api.with_role("researcher", dataset)
    api.delete(f"/v1/datasets/{dataset}")
    api.post("/v1/datasets", {"name": dataset})
    assert get_status(researcher) == 401


def test_the_command_line_finds_the_server(server):
    dataset = server.api.create_dataset()
    created = server.run_cli(
        "keys", "create", "lab", "--role", "researcher", "--dataset", dataset, "--json"
    )
    assert server.api.with_key(json.loads(created.stdout)["key"]).get("/v1/me")["name"] == "lab"
    assert dataset in server.run_cli("keys").stdout
    result = server.run_cli("jobs", "cancel", "a/b", check=False)
    assert (result.returncode, "no job 'a/b'" in result.stderr) == (1, True)


def test_advisor_keys_with_one_name_have_separate_notes(api):
    dataset = api.create_dataset()
    base = f"/v1/datasets/{dataset}"
    api.post(f"{base}/tables/enrolments", {"rows": [{"course": "A", "student": "s1"}]})
    body = {"name": "Teacher", "role": "advisor", "dataset": dataset, "courses": ["A"]}
    first_key, second_key = (api.post("/v1/keys", body) for _ in range(2))
    contact = api.with_key(first_key["key"]).post(
        f"{base}/students/s1/contacts", {"action": "call"}
    )
    assert contact["advisor"] == first_key["identity"]
    assert api.with_key(second_key["key"]).get_items(f"{base}/contacts") == []

    rotated = api.with_key(api.post(f"/v1/keys/{first_key['id']}/rotate")["key"])
    assert rotated.get_items(f"{base}/contacts") == [contact]
    api.delete(f"/v1/keys/{first_key['id']}")
    assert api.with_key(api.post("/v1/keys", body)["key"]).get_items(f"{base}/contacts") == []


def test_a_repeated_delete_does_not_remove_a_later_contact(api):
    base = f"/v1/datasets/{api.create_dataset()}"
    api.post(f"{base}/tables/students", {"rows": [{"student": "s1"}]})
    deleted = api.post(f"{base}/students/s1/contacts", {"action": "call"})
    api.delete(f"{base}/contacts/{deleted['id']}")
    later = api.post(f"{base}/students/s1/contacts", {"action": "meeting"})
    assert api.http.delete(f"{base}/contacts/{deleted['id']}").status_code == 404
    assert api.get_items(f"{base}/contacts") == [later]
