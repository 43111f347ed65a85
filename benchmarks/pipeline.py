"""Time OULAD's files to stored, explained predictions for 2014, against a peer's command."""

import json
import shlex
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any

from benchmarks.accuracy import split_oulad
from benchmarks.harness import build_parser, measure_cost, print_result, run_fresh_server
from tellwhy_api.cli.commands.imports import import_paths


def run_pipeline(oulad: Path) -> dict[str, Any]:
    """Use a fresh server, so that the time includes the worker's library imports."""
    with run_fresh_server() as server:
        api = server.api
        with measure_cost(server) as cost:
            timestamps = [time.perf_counter()]
            dataset = api.create_dataset()
            import_paths(api, dataset, [oulad])
            timestamps.append(time.perf_counter())
            split = split_oulad(api, dataset)
            recipe = {"dataset": dataset, "as_of_day": 55, "marking_days": 0, **split}
            api.run_job("/v1/models", {"name": "day-55", **recipe})
            timestamps.append(time.perf_counter())
            api.run_job("/v1/models/day-55/scorings", {"courses": split["test_courses"]})
            timestamps.append(time.perf_counter())
        card, stored = api.get("/v1/models/day-55"), api.get("/v1/models/day-55/predictions")
        explained = api.get(f"/v1/predictions/{stored['items'][0]['id']}/explanation", level=3)
    if not explained["contributions"]:
        raise SystemExit("A prediction was stored without its explanation.")
    stages = zip(("import", "train", "score"), timestamps, timestamps[1:], strict=False)
    return {
        "seconds": cost.seconds,
        "peak_gb": cost.peak_gb,
        "stages": {stage: round(end - start, 1) for stage, start, end in stages},
        "predictions": stored["total"],
        "auc": round(card["metrics"]["auc"], 4),
        "candidates": sum(family["candidates"] for family in card["screening"]),
        "screened_on": min(family["students"] for family in card["screening"]),
    }


def run_peer(command: str) -> dict[str, Any]:
    """Return the peer's own timing, which excludes installation and start-up."""
    process = subprocess.run(shlex.split(command), capture_output=True, text=True, check=True)
    return json.loads(process.stdout.splitlines()[-1])


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--peer", help="a command whose last line is JSON with `seconds`")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    runs, peer_runs = [], []
    for run in range(1, options.runs + 1):
        runs.append(run_pipeline(options.data / "oulad"))
        print_result("pipeline, tellwhy", run=run, **runs[-1])
        if options.peer:
            peer_runs.append(run_peer(options.peer))
            print_result("pipeline, peer", run=run, **peer_runs[-1])
    summary = {
        "seconds": statistics.median(run["seconds"] for run in runs),
        "peak_gb": max(run["peak_gb"] for run in runs),
    }
    if peer_runs:
        summary["peer_seconds"] = statistics.median(run["seconds"] for run in peer_runs)
        summary["ratio"] = round(summary["seconds"] / summary["peer_seconds"], 3)
    print_result("pipeline", **summary)


if __name__ == "__main__":
    main()
