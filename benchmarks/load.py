"""Latency on the stack for 200 participants and an LMS, while a model trains and an analysis runs.

Any error ends the benchmark.
"""

import random
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from benchmarks.accuracy import split_oulad
from benchmarks.harness import build_parser, print_result
from tellwhy_api.cli.commands.imports import import_paths
from tests.support import sample_installation
from tests.support.server import make_unique_name
from tests.support.stack import run_stack
from tests.support.studies import helpers

PARTICIPANTS, THINKING_SECONDS, LMS_CLIENTS, LMS_PAUSE_SECONDS = 200, 2.0, 4, 0.08


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--seconds", type=int, default=40)
    options = parser.parse_args()
    latencies: dict[str, list[float]] = defaultdict(list)

    def time_call(name: str, call: Callable[..., Any], *arguments: Any) -> Any:
        started = time.perf_counter()
        response = call(*arguments)
        latencies[name].append(1000 * (time.perf_counter() - started))
        return response

    with run_stack() as services:
        api, oulad = services.api, services.api.create_dataset()
        installation = sample_installation.build_installation(api)
        import_paths(api, oulad, [options.data / "oulad"])
        recipe = {"dataset": oulad, "as_of_day": 55, **split_oulad(api, oulad)}
        api.run_job(
            f"/v1/models/{installation.model}/scorings", {"courses": ["SYN-1"], "publish": True}
        )
        students = [
            row["student"]
            for row in api.get_items(f"{installation.base}/predictions", course="SYN-1")
        ]
        lms = api.with_role("integration", installation.dataset)
        study, code = helpers.create_open_study(
            api, task_table=helpers.build_task_table(24), tasks=12
        )
        participants = [helpers.join_study(api, study, code) for _ in range(PARTICIPANTS)]
        api.post("/v1/studies", {"name": "earlier", "protocol": "external"})
        log = (options.data / "decisions/simulated-within.csv").read_bytes()
        api.post("/v1/studies/earlier/imports", files={"files": ("log.csv", log)})
        end = time.monotonic() + options.seconds

        def complete_study(participant: Any) -> None:
            time.sleep(random.uniform(0, THINKING_SECONDS))
            step = participant.get("/v1/stimuli/next")
            while step["kind"] != "done" and time.monotonic() < end:
                time.sleep(random.uniform(0, 2 * THINKING_SECONDS))
                step = time_call(
                    "decision", participant.post, "/v1/decisions", helpers.build_answer(step)
                )

        def use_lms() -> None:
            while time.monotonic() < end:
                student = random.choice(students)
                url = f"{installation.base}/courses/SYN-1/students/{student}/prediction"
                time_call("prediction", lms.get, url)
                event = {"course": "SYN-1", "student": student, "activity": "forum", "day": 99}
                if random.random() < 0.1:
                    batch = [event | {"id": make_unique_name("event") + str(n)} for n in range(50)]
                    time_call(
                        "50 events", lms.post, f"{installation.base}/events", {"events": batch}
                    )
                time.sleep(LMS_PAUSE_SECONDS)

        def train_models() -> None:
            while time.monotonic() < end:
                time_call(
                    "training",
                    api.run_job,
                    "/v1/models",
                    {"name": make_unique_name("model"), **recipe},
                )

        def run_analyses() -> None:
            while time.monotonic() < end:
                time_call("analysis", api.get, "/v1/analytics/studies/earlier/tests")
                time.sleep(1)

        with ThreadPoolExecutor(PARTICIPANTS + LMS_CLIENTS + 2) as pool:
            futures = [
                pool.submit(task) for task in (train_models, run_analyses, *[use_lms] * LMS_CLIENTS)
            ]
            for task in [
                *futures,
                *(pool.submit(complete_study, participant) for participant in participants),
            ]:
                task.result()

    for name, times in latencies.items():
        median, p99 = statistics.median(times), sorted(times)[int(0.99 * len(times))]
        print_result(
            "load", request=name, count=len(times), median_ms=round(median), p99_ms=round(p99)
        )


if __name__ == "__main__":
    main()
