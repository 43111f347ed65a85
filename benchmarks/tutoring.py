"""Benchmark discovery on simulated habits and on EPM, and an action's latency on SQLite.

The action route is driven exactly as `study_steps` drives the decision route, in the same run.
"""

import asyncio
import statistics
import time
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

from benchmarks import study_steps
from benchmarks.harness import build_parser, measure_cost, print_result, run_fresh_server
from benchmarks.study_steps import (
    PARTICIPANTS,
    ROUNDS,
    Post,
    connect_with_httpx,
    connect_with_sockets,
)
from tellwhy.datasets.synthetic import PROFILE, generate
from tellwhy.tutoring import simulation
from tests.support.datasets.tables import import_tables
from tests.support.server import Server, make_unique_name
from tests.support.studies.helpers import create_open_study
from tests.support.tutoring import applet, planted

SEEDS, ACTIONS = range(10), 120
EARLY, LATE, SAMPLES = 10, 5000, 200


def measure_discovery() -> dict[str, Any]:
    recovered_count, spurious_count, accuracies, baseline_accuracies = 0, 0, [], []
    for seed in SEEDS:
        findings, live, regression = planted.compare_with_regression(seed)
        habits = {((h.activity, h.measure), h.more_is_better) for h in findings.habits}
        recovered_count += len(habits & simulation.PLANTED_HABITS.items())
        spurious_count += len(habits - simulation.PLANTED_HABITS.items())
        accuracies.append(live)
        baseline_accuracies.append(regression)
    return {
        "habits_planted": len(SEEDS) * len(simulation.PLANTED_HABITS),
        "habits_found": recovered_count,
        "other_habits": spurious_count,
        "balanced_accuracy": round(statistics.mean(accuracies), 3),
        "logistic_regression": round(statistics.mean(baseline_accuracies), 3),
        "worst_gap": round(
            max(b - a for a, b in zip(accuracies, baseline_accuracies, strict=True)), 3
        ),
    }


def measure_epm_discovery(server: Server, data_directory: Path) -> dict[str, Any]:
    dataset = server.api.create_dataset()
    with (data_directory / "epm.zip").open("rb") as file:
        server.api.run_job(f"/v1/datasets/{dataset}/imports", files={"files": file})
    with measure_cost() as cost:
        tutor = server.api.get(f"/v1/tutors/{applet.discover_tutor(server.api, dataset)}")
    return {
        "seconds": cost.seconds,
        "verdict": tutor["verdict"],
        "effect_size": round(tutor["effect_size"], 2),
        "accuracy": [{k: round(v, 3) for k, v in stage.items()} for stage in tutor["accuracy"]],
    }


def create_learner_routes(server: Server, tutor: Any) -> dict[str, str]:
    """Return a key and a new learner's route for each connection."""
    keys = [server.api.with_role("integration", tutor.dataset).key for _ in range(PARTICIPANTS)]
    return {
        key: f"{applet.build_learner_url(tutor.name, make_unique_name('learner'))}/actions"
        for key in keys
    }


async def send_actions(post: Post, key: str, actions: Iterable[dict[str, str]]) -> list[float]:
    latencies = []
    for action in actions:
        start = time.perf_counter()
        response = await post(key, action)
        latencies.append(time.perf_counter() - start)
        assert response["classification"], "the action was not classified"
    return latencies


def measure_throughput(server: Server, tutor: Any, client: Any) -> dict[str, float]:
    async def run_round(routes: dict[str, str], logs: list[Any]) -> float:
        async with client(server.url, list(routes), routes=routes) as post:
            start = time.perf_counter()
            await asyncio.gather(
                *(send_actions(post, *pair) for pair in zip(routes, logs, strict=True))
            )
            return time.perf_counter() - start

    seconds = 0.0
    for seed in range(ROUNDS):
        learners = simulation.generate_learners(PARTICIPANTS, seed + 1)
        logs = [list(islice(learner.generate_actions(), ACTIONS)) for learner in learners]
        seconds += asyncio.run(run_round(create_learner_routes(server, tutor), logs))
    return {"actions_per_second": round(ROUNDS * PARTICIPANTS * ACTIONS / seconds, 1)}


def measure_cost_by_length(server: Server, tutor: Any) -> dict[str, float]:
    """Interleave new learners' 10th actions with one learner's around the 5,000th.

    All follow one pattern, which triggers no hint, on one connection.
    """
    key = server.api.with_role("integration", tutor.dataset).key
    long_learner, *new_learners = (make_unique_name("learner") for _ in range(1 + SAMPLES))
    log, routes = applet.build_actions((applet.CAREFUL, LATE + SAMPLES // 2)), {}

    async def send_interleaved() -> tuple[list[float], list[float]]:
        async with connect_with_sockets(server.url, [key], routes=routes) as post:

            async def send_as_learner(student: str, actions: list[dict[str, str]]) -> list[float]:
                routes[key] = f"{applet.build_learner_url(tutor.name, student)}/actions"
                return await send_actions(post, key, actions)

            await send_as_learner(long_learner, log[:-SAMPLES])
            for learner in new_learners:
                await send_as_learner(learner, log[: EARLY - 1])
            early, late = [], []
            for learner, action in zip(new_learners, log[-SAMPLES:], strict=True):
                early += await send_as_learner(learner, [log[EARLY - 1]])
                late += await send_as_learner(long_learner, [action])
            return early, late

    early, late = (
        1000 * statistics.median(latencies) for latencies in asyncio.run(send_interleaved())
    )
    return {
        "10th_ms": round(early, 3),
        "5000th_ms": round(late, 3),
        "ratio": round(late / early, 2),
    }


def main() -> None:
    data_directory = build_parser(__doc__).parse_args().data
    print_result("tutoring_planted", **measure_discovery())
    with run_fresh_server() as server:
        print_result("tutoring_epm", **measure_epm_discovery(server, data_directory))
        dataset, tutor = server.api.create_dataset(), applet.create_tutor_with_hint(server.api)
        with server.create_context().begin_transaction() as db:
            import_tables(db, dataset, generate(running=0), PROFILE)
        study, speeds = create_open_study(server.api, datasets=[dataset], as_of_day=55), {}
        for name, client in {"httpx": connect_with_httpx, "sockets": connect_with_sockets}.items():
            steps = study_steps.measure_steps(server, study, client)["steps_per_second"]
            actions = measure_throughput(server, tutor, client)
            ratio = round(actions["actions_per_second"] / steps, 2)
            speeds[name] = actions | {"decision_steps_per_second": steps, "ratio": ratio}
        print_result("tutoring_actions", **speeds, cost=measure_cost_by_length(server, tutor))


if __name__ == "__main__":
    main()
