from tests.support.server import run_server
from tests.support.tutoring.applet import HASTY, build_actions, create_tutor_with_hint, post_actions


def test_learner_state_survives_a_killed_server(tmp_path):
    actions = build_actions((HASTY, 50))
    with run_server(tmp_path) as server:
        api, tutor = server.api, create_tutor_with_hint(server.api).name
        uninterrupted = post_actions(api, tutor, "uninterrupted", actions)
        before = post_actions(api, tutor, "interrupted", actions[:25])
        server.kill()
        server.start()
        # The client does not know which actions were stored, and retries the last ten.
        after = {
            15 + number: hint
            for number, hint in post_actions(api, tutor, "interrupted", actions[15:]).items()
        }
        assert after[20] == before[20]
        assert after[50]["level"] == 2
        assert {number: hint["text"] for number, hint in (before | after).items()} == {
            number: hint["text"] for number, hint in uninterrupted.items()
        }
        assert (
            api.get_items(f"/v1/tutors/{tutor}/learners", student="interrupted")[0]["actions"] == 50
        )


def test_discovery_runs_on_the_epm_logs(api, real_data):
    dataset = api.create_dataset()
    with (real_data / "epm.zip").open("rb") as file:
        api.run_job(f"/v1/datasets/{dataset}/imports", files={"files": file})
    api.run_job("/v1/tutors", {"name": dataset, "dataset": dataset})
    report = api.get(f"/v1/tutors/{dataset}")
    assert report["learners"] == 443
    assert report["aliases"]["Deeds"] == "simulator"
    assert bool(report["hints"]) == report["clusters_differ"]
    assert all(stage["baseline"] >= 0.5 for stage in report["accuracy"])
