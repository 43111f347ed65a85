"""Requests a second for one student's published prediction, with its reasons and a key check.

Both servers are one process on loopback, and wrk asks each for random students in turn.
"""

import re
import shlex
import statistics
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks.harness import build_parser, measure_cost, print_result, run_fresh_server
from tellwhy.datasets.synthetic import generate
from tests.support import processes
from tests.support.server import ApiClient

# wrk has no option for a list of paths.
WRK_SCRIPT = """
local requests = {}
function init(args)
  for path in io.lines(args[1]) do requests[#requests + 1] = wrk.format("GET", path) end
end
function request() return requests[math.random(#requests)] end
"""
COURSES, STUDENTS = 6, 2500


def run_wrk(url: str, paths: list[str], key: str, seconds: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as directory:
        script, path_file = Path(directory, "random.lua"), Path(directory, "paths")
        script.write_text(WRK_SCRIPT)
        path_file.write_text("\n".join(paths))
        options = [
            "-t1",
            "-c16",
            f"-d{seconds}s",
            "--latency",
            "-H",
            f"Authorization: Bearer {key}",
        ]
        command = ["wrk", *options, "-s", str(script), url, "--", str(path_file)]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    rate, p99 = re.search(r"sec:\s+(\S+)", output), re.search(r"99%\s+([\d.]+)(\w+)", output)
    if not (rate and p99) or "Non-2xx" in output or "Socket errors" in output:
        raise SystemExit(f"Some requests failed:\n{output}")
    milliseconds = float(p99[1]) * {"us": 0.001, "ms": 1, "s": 1000}[p99[2]]
    return {"per_second": float(rate[1]), "p99_ms": milliseconds}


def publish_predictions(api: ApiClient, backend: str) -> tuple[list[str], str]:
    """Publish about 15,000 predictions with all expert features. Return their paths and a key."""
    dataset, tables = (
        api.create_dataset(),
        generate(STUDENTS, 1, COURSES, length_days=56, running_day=41),
    )
    api.upload_tables(dataset, tables)
    api.run_job(
        "/v1/models", {"name": "m", "dataset": dataset, "as_of_day": 41, "families": ["expert"]}
    )
    courses = tables["courses"]["course"].to_list()[1:]
    with measure_cost() as cost:
        scored = api.run_job("/v1/models/m/scorings", {"courses": courses, "publish": True})
    print_result(
        "scoring", backend=backend, predictions=scored["predictions"], seconds=cost.seconds
    )
    paths = [
        f"/v1/datasets/{dataset}/courses/{row['course']}/students/{row['student']}/prediction"
        for row in api.get_items("/v1/models/m/predictions")
    ]
    return paths, str(api.with_role("integration", dataset).key)


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--peer", help="a command that serves /on-demand/N on the port after it")
    parser.add_argument("--backends", nargs="+", default=["sqlite", "postgres"])
    parser.add_argument("--seconds", type=int, default=5)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with ExitStack() as stack:
        targets = {}
        for backend in options.backends:
            server = stack.enter_context(run_fresh_server(backend))
            targets[backend] = server.url, *publish_predictions(server.api, backend)
        if options.peer:
            port = processes.find_free_port()
            command = [*shlex.split(options.peer), port]
            stack.enter_context(
                processes.ManagedProcess(command, lambda: processes.is_listening(port))
            )
            paths = [f"/on-demand/{student}" for student in range(12_000)]
            targets = {"peer": (f"http://127.0.0.1:{port}", paths, "none"), **targets}
        for target in targets.values():
            run_wrk(*target, seconds=1)
        runs = [
            {name: run_wrk(*target, options.seconds) for name, target in targets.items()}
            for _ in range(options.runs)
        ]

    def get_median(name: str, metric: str) -> float:
        return round(statistics.median(run[name][metric] for run in runs), 1)

    for name in targets:
        rate = get_median(name, "per_second")
        ratio = round(rate / get_median("peer", "per_second"), 1) if options.peer else None
        print_result(
            "serving",
            server=name,
            per_second=rate,
            p99_ms=get_median(name, "p99_ms"),
            times_peer=ratio,
        )


if __name__ == "__main__":
    main()
