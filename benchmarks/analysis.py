"""Benchmark the latency of a study's analysis, and the error rates of its primary tests.

All participants are simulated.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from benchmarks.harness import build_parser, measure_cost, print_result, run_fresh_server
from tellwhy.decisions.schemas import COUNT_OUTCOMES
from tests.support.decisions.simulation import (
    compute_leading_contrasts,
    compute_true_difference,
    simulate_log,
)

DESIGNS: dict[str, dict[str, Any]] = {
    "own tasks": {"participant_count": 179},
    "answers nearly always kept": {"participant_count": 179, "keep": 0.97},
    "pool of 48 tasks per condition": {"participant_count": 179, "pool": 48},
    "the same 12 tasks for all": {"participant_count": 179, "pool": 4},
    "the same 12 tasks, differing less": {"participant_count": 179, "pool": 4, "task_sd": 0.4},
    "between participants": {"participant_count": 179, "between": True},
    "30 participants": {"participant_count": 30},
}
OTHER_OUTCOMES = ["switch_ratio", "rsr", "trust", "initial_trust"]
SHIFT = -0.6


def measure_speed(participant_count: int) -> None:
    """Use a fresh server, so that the first calls include the library imports."""
    log = simulate_log(participant_count, pool=48).write_csv()
    route = "/v1/analytics/studies/timed"
    with run_fresh_server() as server:
        server.api.post("/v1/studies", {"name": "timed", "protocol": "external"})
        with measure_cost() as importing:
            server.api.post("/v1/studies/timed/imports", files={"files": ("log.csv", log)})
        seconds = {"import": importing.seconds}
        for label, kinds in {
            "metrics_and_tests_first": ["metrics", "tests"],
            "metrics_and_tests": ["metrics", "tests"],
            "report_first": ["report"],
            "report": ["report"],
            "export": ["export"],
        }.items():
            with measure_cost() as cost:
                for kind in kinds:
                    server.api.request("GET", f"{route}/{kind}")
            seconds[label] = cost.seconds
    print_result(
        "analysis",
        participants=participant_count,
        decisions=36 * participant_count,
        seconds=seconds,
    )


def simulate_contrasts(
    study_count: int, outcomes: Sequence[str] = COUNT_OUTCOMES, **design: Any
) -> pl.DataFrame:
    logs = (simulate_log(seed=10_000 + seed, **design) for seed in range(study_count))
    return pl.DataFrame(
        [row for log in logs for row in compute_leading_contrasts(log, outcomes)],
        infer_schema_length=None,
    )


def measure_null_rejections(study_count: int) -> None:
    for name, design in DESIGNS.items():
        contrasts = simulate_contrasts(study_count, [*COUNT_OUTCOMES, *OTHER_OUTCOMES], **design)
        rates = contrasts.group_by("outcome", maintain_order=True).agg((pl.col("p") < 0.05).mean())
        print_result(
            "null rejections",
            design=name,
            tests=contrasts["p"].count(),
            no_estimate=contrasts["p"].null_count(),
            rejected=round(contrasts.select((pl.col("p") < 0.05).mean()).item(), 3),
            by_outcome={outcome: round(rate, 3) for outcome, rate in rates.rows()},
        )


def measure_effect_recovery(study_count: int) -> None:
    contrasts = simulate_contrasts(
        study_count, participant_count=179, pool=48, shifts=(0, 0, SHIFT)
    ).filter(term="tsfresh")
    for rows in contrasts.partition_by("outcome"):
        true_effect = float(compute_true_difference(rows["outcome"][0], SHIFT))
        covered = (rows["difference_low"] < true_effect) & (true_effect < rows["difference_high"])
        metrics = {"estimated": rows["difference"], "covered": covered, "power": rows["p"] < 0.05}
        print_result(
            "planted effect",
            outcome=rows["outcome"][0],
            planted=round(true_effect, 3),
            **{
                name: round(float(np.mean(values.to_numpy())), 3)
                for name, values in metrics.items()
            },
        )


if __name__ == "__main__":
    parser = build_parser(__doc__)
    parser.add_argument("--studies", type=int, default=200, help="simulated, for each design")
    study_count = parser.parse_args().studies
    for participant_count in (179, 5000):
        measure_speed(participant_count)
    if study_count:
        measure_null_rejections(study_count)
        measure_effect_recovery(study_count)
