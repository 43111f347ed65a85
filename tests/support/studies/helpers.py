"""Small studies, and clients that act as their participants."""

from tellwhy_api.cli import participant_simulation
from tests.support.datasets.tables import import_tables
from tests.support.server import make_unique_name

SMALL_DESIGN = {"families": ["expert"], "as_of_day": 55, "sets_per_family": 1}


def import_dataset(server, tables, profile):
    dataset = server.api.create_dataset()
    with server.create_context().begin_transaction() as db:
        import_tables(db, dataset, tables, profile)
    return dataset


def build_task_table(row_count=8):
    """Return custom tasks, of which every fourth has wrong advice."""
    return [
        {
            "task": f"case-{i}",
            "text": f"Case number {i}",
            "advice": "fail" if i % 4 == 0 else "pass",
            "truth": "pass",
            "features": {"Clicks": 10 * i, "Quizzes": i},
            "importances": {"Clicks": 0.7, "Quizzes": 0.3},
            "contributions": {"Clicks": 0.2, "Quizzes": -0.1},
        }
        for i in range(row_count)
    ]


def create_study(api, name=None, **settings):
    """Create a draft, from a task table unless `settings` has `datasets`."""
    name = name or make_unique_name("study")
    defaults = (
        {} if "datasets" in settings else {"task_table": build_task_table(), "questionnaires": []}
    )
    response = api.request(
        "POST", "/v1/studies", json={"name": name, "protocol": "trust"} | defaults | settings
    )
    if response.status_code == 202:
        api.wait_for_job(response.json())
    return name


def create_open_study(api, **settings):
    name = create_study(api, **settings)
    return name, api.post(f"/v1/studies/{name}/open")["join_code"]


def send_join_request(api, name, code, external_id):
    body = {"join_code": code, "external_id": external_id}
    return api.with_key(None).http.post(f"/v1/studies/{name}/participants", json=body)


def join_study(api, name, code, external_id=None):
    """Return a client with the participant's token."""
    return api.with_key(
        send_join_request(api, name, code, external_id or make_unique_name("id")).json()["token"]
    )


def build_answer(step):
    """Return a valid answer with exactly the fields in `step["requires"]`."""
    fields = {
        "answer": step.get("result") or step.get("advice") or step["options"][0],
        "trust": 4,
        "ratings": {item["id"]: 2 for item in step.get("items", ())},
    }
    return {"step": step["step"]} | {field: fields[field] for field in step["requires"]}


def advance_to_step(participant, kind):
    """Answer until a step of this kind is current, and return it."""
    step = participant.get("/v1/stimuli/next")
    while step["kind"] != kind:
        step = participant.post("/v1/decisions", build_answer(step))
    return step


def finish_session(participant, answer_step=build_answer):
    return participant_simulation.complete_session(participant, participant.key, answer_step)


def list_decisions(api, name, **filters):
    return api.get_items(f"/v1/studies/{name}/decisions", **filters)


def list_participants(api, name):
    return api.get_items(f"/v1/studies/{name}/participants")
