"""Time imports through the API: OULAD against Polars, a Moodle log, and live events."""

import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import polars as pl

from benchmarks.harness import Cost, build_parser, measure_cost, print_result, run_fresh_server
from tellwhy_api.cli.commands.imports import import_paths
from tests.support.server import Server

RUNS = 3
MOODLE_ROWS, STUDENTS = 1_000_000, 2_000
LIVE_EVENTS, BATCH_SIZE = 100_000, 1_000
# Runs in a separate process like the server, and times itself to exclude start-up.
POLARS_SCRIPT = """
import sys, time, pathlib, polars as pl
started = time.perf_counter()
for file in pathlib.Path(sys.argv[1]).glob("*.csv*"):
    pl.read_csv(file, null_values=["", "?"]).write_parquet(f"{sys.argv[2]}/{file.stem}.parquet")
print(time.perf_counter() - started)
"""


def time_import(server: Server, directory: Path, **options: Any) -> tuple[Cost, int]:
    """Return the cost from the first uploaded byte to the job's end, and the event count."""
    dataset = server.api.create_dataset()
    with measure_cost(server) as cost:
        result = import_paths(server.api, dataset, [directory], **options)
    return cost, result["tables"]["events"]["added"]


def measure_oulad_import(server: Server, directory: Path, scratch: Path) -> None:
    costs, polars_times = [], []
    for _ in range(RUNS):
        polars_times.append(
            float(
                subprocess.check_output([sys.executable, "-c", POLARS_SCRIPT, directory, scratch])
            )
        )
        costs.append(time_import(server, directory)[0])
    seconds, polars_seconds = (
        statistics.median(cost.seconds for cost in costs),
        statistics.median(polars_times),
    )
    print_result(
        "import OULAD",
        seconds=seconds,
        first_seconds=costs[0].seconds,
        polars_seconds=round(polars_seconds, 3),
        ratio=round(seconds / polars_seconds, 2),
        peak_gb=costs[0].peak_gb,
    )


def measure_moodle_import(server: Server, scratch: Path) -> None:
    """Time a synthetic log in the layout of Moodle's report, with a matching gradebook."""
    random = np.random.default_rng(0)
    modules = np.array(["forum", "quiz", "resource", "page", "url"])
    draws = pl.DataFrame(
        {
            "user": random.integers(STUDENTS, size=MOODLE_ROWS),
            "item": random.integers(200, size=MOODLE_ROWS),
            "second": np.sort(random.integers(100 * 86_400, size=MOODLE_ROWS))[::-1],
        }
    ).with_columns(module=pl.lit(pl.Series(modules)).gather(pl.col("item") % len(modules)))
    time = pl.lit(datetime(2024, 9, 16)) + pl.duration(seconds="second")
    description = "The user with id '{}' viewed the '{}' activity with course module id '{}'."
    log = {
        "Time": time.dt.to_string("%-d/%m/%y, %H:%M:%S"),
        "User full name": pl.format("Student {}", "user"),
        "Affected user": pl.lit("-"),
        "Event context": pl.format("{}: Item {}", "module", "item"),
        "Component": pl.col("module"),
        "Event name": pl.lit("Course module viewed"),
        "Description": pl.format(description, "user", "module", "item"),
        "Origin": pl.lit("web"),
        "IP address": pl.lit("192.0.2.1"),
    }
    (directory := scratch / "moodle").mkdir()
    draws.select(**log).write_csv(directory / "logs.csv")
    gradebook = {
        "First name": "Student",
        "Last name": range(STUDENTS),
        "ID number": range(STUDENTS),
    }
    pl.DataFrame(gradebook).write_csv(directory / "gradebook.csv")
    runs = [
        time_import(server, directory, course="c1", starts_on="2024-09-16") for _ in range(RUNS)
    ]
    assert all(events == MOODLE_ROWS for _, events in runs)
    seconds = statistics.median(cost.seconds for cost, _ in runs)
    megabytes = round((directory / "logs.csv").stat().st_size / 1e6)
    print_result("import a Moodle log", rows=MOODLE_ROWS, megabytes=megabytes, seconds=seconds)


def build_event(number: int) -> dict[str, Any]:
    return {
        "id": f"e{number}",
        "course": "c1",
        "student": f"s{number % STUDENTS}",
        "activity": "forum",
        "resource": f"Item {number % 200}",
        "time": datetime.fromtimestamp(1_727_000_000 + number).astimezone(),
    }


def build_statement(number: int) -> dict[str, Any]:
    site, event = "https://moodle.example.org", build_event(number)
    return {
        "actor": {"account": {"homePage": site, "name": event["student"]}},
        "verb": {"id": "http://id.tincanapi.com/verb/viewed", "display": {"en": "viewed"}},
        "object": {"id": f"{site}/mod/forum/view.php?id={number % 200}"},
        "timestamp": event["time"],
        "context": {"contextActivities": {"grouping": [{"id": f"{site}/course/view.php?id=8"}]}},
    }


def measure_live_events(server: Server, route: str) -> None:
    """Post batches from two synchronous senders, while compaction runs."""
    api, dataset = server.api, server.api.create_dataset()
    url = "https://moodle.example.org/course/view.php?id=8"
    course = pl.DataFrame({"course": ["c1"], "starts_on": "2024-09-16", "url": url})
    roster = pl.DataFrame({"course": "c1", "student": [f"s{n}" for n in range(STUDENTS)]})
    api.upload_tables(dataset, {"courses": course, "enrolments": roster})
    batches = [range(start, start + BATCH_SIZE) for start in range(0, LIVE_EVENTS, BATCH_SIZE)]
    bodies = [
        orjson.dumps(
            {"events": [*map(build_event, batch)]}
            if route == "events"
            else [*map(build_statement, batch)]
        )
        for batch in batches
    ]
    sender, dataset_url = api.with_role("integration", dataset), f"/v1/datasets/{dataset}"
    headers = {"Content-Type": "application/json", "X-Experience-API-Version": "1.0.3"}

    def send_batch(body: bytes) -> None:
        sender.request("POST", f"{dataset_url}/{route}", content=body, headers=headers)

    with measure_cost() as cost, ThreadPoolExecutor(2) as pool:
        list(pool.map(send_batch, bodies))
    assert api.get(f"{dataset_url}/tables/events", limit=1)["total"] == LIVE_EVENTS
    print_result(f"live {route}", batch=BATCH_SIZE, per_second=round(LIVE_EVENTS / cost.seconds))


def main() -> None:
    source = build_parser(__doc__).parse_args().data / "oulad"
    with tempfile.TemporaryDirectory() as scratch, run_fresh_server() as server:
        measure_oulad_import(server, source, Path(scratch))
        measure_moodle_import(server, Path(scratch))
        measure_live_events(server, "events")
        measure_live_events(server, "xapi/statements")


if __name__ == "__main__":
    main()
