"""Time the main jobs, routes, pages and commands on synthetic datasets of extreme shapes."""

import tempfile
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks.harness import build_parser, measure_cost, print_result, run_fresh_server
from tellwhy.datasets.synthetic import PROFILE, generate
from tellwhy.datasets.tables import Tables
from tellwhy_api.cli.commands.imports import import_paths
from tests.support.server import Server


def generate_many_activities() -> Tables:
    tables = generate(1000)
    variant = (pl.int_range(pl.len()).shuffle(0) % 300).cast(pl.String)
    return tables | {"events": tables["events"].with_columns(pl.col("activity") + " " + variant)}


SHAPES: dict[str, Any] = {
    "small": (lambda: generate(60), 20),
    "long course": (lambda: generate(1000, length_days=730, running_day=600), 600),
    "300 courses of 12": (lambda: generate(12, finished=300, running=0), 33),
    "1,800 activities": (generate_many_activities, 47),
}


def time_operations(server: Server, tables: Tables, day: int) -> dict[str, float]:
    api, name, seconds = server.api, server.api.create_dataset(), {}
    base, model = f"/v1/datasets/{name}", f"/v1/models/{name}"

    def time_call(label: str, call: Any, *arguments: Any) -> None:
        with measure_cost() as cost:
            call(*arguments)
        seconds[label] = round(cost.seconds, 2)

    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "profile.json").write_text(PROFILE.model_dump_json())
        for table, frame in tables.items():
            frame.write_parquet(Path(directory, f"{table}.parquet"))
        time_call("import", import_paths, api, name, [Path(directory)])
    courses = tables["courses"]["course"].to_list()
    time_call("train", api.run_job, "/v1/models", {"name": name, "dataset": name, "as_of_day": day})
    time_call("score", api.run_job, f"{model}/scorings", {"courses": courses, "publish": True})
    study = {"name": name, "protocol": "trust", "datasets": [name], "as_of_day": day}
    time_call("build a study", api.run_job, "/v1/studies", study | {"accuracy_band": [0.5, 1]})

    prediction = api.get(f"{base}/predictions", course=courses[-1], limit=1)["items"][0]
    student = f"students/{prediction['student']}"
    urls = {
        "courses": f"{base}/courses",
        "events": f"{base}/tables/events",
        "catalogue": f"{base}/features?as_of_day={day}",
        "predictions as xlsx": f"{model}/predictions?format=xlsx",
        "explanation chart": f"/v1/predictions/{prediction['id']}/explanation?format=svg",
        "audit": f"{model}/audit",
        "story": f"{base}/{student}/story",
        "clusters": f"{base}/clusters",
        "student export": f"{base}/{student}/export",
        "card page": f"/models/{name}",
        "caseload page": f"/datasets/{name}/caseload",
        "student page": f"/datasets/{name}/{student}",
        "predictions page": f"/datasets/{name}/predictions",
        "reliance page": f"/datasets/{name}/reliance",
    }
    for label, url in urls.items():
        time_call(label, api.request, "GET", url)
    time_call("tellwhy predictions", server.run_cli, "predictions", name)
    time_call("tellwhy explain", server.run_cli, "explain", prediction["id"])
    time_call("erase", lambda: api.wait_for_job(api.request("DELETE", f"{base}/{student}").json()))
    return seconds


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--only", choices=SHAPES)
    only = parser.parse_args().only
    with measure_cost() as start_up, run_fresh_server():
        pass
    with run_fresh_server() as server:
        with measure_cost() as usage:
            server.run_cli("--help")
        print_result("start-up", serve=start_up.seconds, help=usage.seconds)
        for shape, (generate_tables, day) in SHAPES.items():
            if only in (None, shape):
                tables = generate_tables()
                seconds = time_operations(server, tables, day)
                print_result("shapes", shape=shape, rows=tables["events"].height, **seconds)


if __name__ == "__main__":
    main()
