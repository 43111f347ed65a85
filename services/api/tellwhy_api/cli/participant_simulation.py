"""Runs simulated participants through a study, over the same routes as real ones."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from tellwhy.core.errors import InvalidInputError
from tellwhy.studies.sessions.simulation import ParticipantSimulator, SimulatedBehaviour
from tellwhy_api.cli.client import Client, build_url_path
from tellwhy_api.cli.output import show_progress

THREAD_COUNT = 8
BATCH_SIZE = 200


def complete_session(
    client: Client, token: str, answer_step: Callable[[dict[str, Any]], dict[str, Any]]
) -> list[dict[str, Any]]:
    """Answer every remaining step, and return the steps that were shown."""
    auth = {"headers": {"Authorization": f"Bearer {token}"}}
    steps = [client.request("GET", "/v1/stimuli/next", **auth).json()]
    while (step := steps[-1])["kind"] != "done":
        if step["kind"] == "wait":
            time.sleep(step["wait_seconds"])
            steps.append(client.request("GET", "/v1/stimuli/next", **auth).json())
        else:
            steps.append(client.post("/v1/decisions", answer_step(step), **auth))
    return steps


def simulate_participants(
    client: Client, study: str, count: int, behaviour: SimulatedBehaviour, seed: int = 0
) -> None:
    study_path = build_url_path("/v1/studies/{}", study)
    design = client.get(study_path)["design"]
    names = [condition["name"] for condition in design["conditions"]]
    if unknown := {*behaviour.follow, *behaviour.trust, *behaviour.ease} - set(names):
        raise InvalidInputError(f"Condition {min(unknown)!r} is unknown. Use: {', '.join(names)}.")
    checks = {check["question"]: check["answer"] for check in design["attention_checks"]}

    def run_participant(participant: dict[str, Any]) -> None:
        tasks, slot = participant["tasks"], participant["place"]
        simulator = ParticipantSimulator(behaviour, tasks, checks, seed, slot)
        complete_session(client, participant["token"], simulator.answer_step)

    with (
        ThreadPoolExecutor(THREAD_COUNT) as threads,
        show_progress("Simulated participants") as report_progress,
    ):
        for offset in range(0, count, BATCH_SIZE):
            body = {"participants": min(BATCH_SIZE, count - offset)}
            results = threads.map(run_participant, client.post(f"{study_path}/simulations", body))
            for done_count, _ in enumerate(results, offset + 1):
                report_progress(f"{done_count} finished", done_count / count)
