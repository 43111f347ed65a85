"""Discover the habits of simulated learners, and then give hints to a few new ones."""

from itertools import islice
from typing import Any

from tellwhy.tutoring import simulation
from tellwhy.tutoring.hints.summaries import HabitMeasure
from tellwhy_api.cli.client import Client
from tellwhy_api.cli.formatting import print_paragraphs
from tellwhy_api.cli.output import print_table, print_text
from tellwhy_api.demo.state import Demo

TRAINING_COUNT, LIVE_COUNT, ACTION_COUNT, FOLLOW_PROBABILITY = 200, 4, 100, 0.5
# The relative frequency of each response to a hint. "" is no response.
RESPONSE_WEIGHTS = {"why": 4, "how": 2, "why_now": 1, "instead": 2, "none": 1, "": 4}


def run_demo(demo: Demo) -> None:
    client, name = demo.client, f"{demo.dataset}-applet"
    learners = simulation.generate_learners(TRAINING_COUNT + 10 * LIVE_COUNT)
    if not client.get_items("/v1/datasets", name=name):
        client.post("/v1/datasets", {"name": name})
    if not client.get_items("/v1/tutors", name=name):
        contents = simulation.build_import_files(learners[:TRAINING_COUNT])
        files = [("files", file) for file in contents.items()]
        client.wait_for_job(client.post(f"/v1/datasets/{name}/imports", files=files), "Importing")
        client.wait_for_job(client.post("/v1/tutors", {"name": name, "dataset": name}), "Discovery")
    url = f"/v1/tutors/{name}"
    tutor = client.get(url)
    if not client.get(f"{url}/learners")["total"]:
        low_learners = [learner for learner in learners[TRAINING_COUNT:] if not learner.high]
        for learner in low_learners[:LIVE_COUNT]:
            _simulate_session(client, tutor, learner)

    heading = f"A tutor, from {TRAINING_COUNT} simulated learners whose habits were planted."
    print_text(f"\n{heading} {tutor['verdict']}")
    print_table(tutor["hints"], ["hint", "behaviour"])
    (metrics,) = client.get_items(f"/v1/analytics/tutors/{name}/metrics")
    hint = client.get_items(f"{url}/given-hints")[0]
    usage = f"{LIVE_COUNT} more used it live and had {metrics['given']} hints."
    print_text(f"{usage} One was: {hint['text']}")
    explanation = client.get(f"/v1/hints/{hint['id']}/explanation", kind="why")
    print_paragraphs([f"Why? {explanation['text']}"])
    demo.links["The tutor's rules and hints"] = f"/tutors/{name}"


def _simulate_session(
    client: Client, tutor: dict[str, Any], learner: simulation.SimulatedLearner
) -> None:
    url, rng = f"/v1/tutors/{tutor['name']}/learners/{learner.student}", learner.rng
    hints_by_text = {hint[key]: hint for hint in tutor["hints"] for key in ("level_1", "level_2")}
    for action in islice(learner.generate_actions(), ACTION_COUNT):
        if hint := client.post(f"{url}/actions", action)["hint"]:
            (kind,) = rng.choices(list(RESPONSE_WEIGHTS), list(RESPONSE_WEIGHTS.values()))
            if kind == "none":
                client.post(f"/v1/hints/{hint['id']}/requests", {"kind": kind})
            elif kind:
                client.get(f"/v1/hints/{hint['id']}/explanation", kind=kind)
            if rng.random() < FOLLOW_PROBABILITY:
                definition = hints_by_text[hint["text"]]
                measure: HabitMeasure = "share" if "share" in definition["measures"] else "pause"
                factor = 3 if definition["encourages"] else 0.1
                learner.habits[definition["activity"], measure] *= factor
    ratings = {item: rng.randint(3, 5) for item in ("why", "how", "why_now", "instead", "helpful")}
    client.request("PUT", f"{url}/questionnaire", json=ratings)
