"""Time the pipeline on ten times OULAD, on one large course, and on one worker against two."""

import tempfile
from pathlib import Path

import polars as pl
from isal import igzip

from benchmarks.accuracy import split_oulad
from benchmarks.harness import build_parser, measure_cost, print_result, run_fresh_server
from benchmarks.pipeline import run_pipeline
from tellwhy.datasets.synthetic import generate
from tellwhy_api.cli.commands.imports import import_paths
from tests.support.server import make_unique_name
from tests.support.stack import run_stack

ID_COLUMNS = ("code_module", "id_student", "id_site", "id_assessment")
JOBS = ("one training", "scoring 22 courses", "two trainings")


def write_oulad_copies(oulad: Path, directory: Path, times: int) -> None:
    """Write `times` copies of OULAD, each with distinct course and student ids."""
    for file in oulad.glob("*.csv*"):
        table = pl.read_csv(file, infer_schema=False)
        ids = [column for column in ID_COLUMNS if column in table.columns]
        with igzip.open(directory / f"{file.name.partition('.')[0]}.csv.gz", "wb", 1) as out:
            for copy in range(times):
                for first in range(0, table.height, 1_000_000):
                    rows = table.slice(first, 1_000_000).with_columns(pl.col(ids) + str(copy))
                    text = rows.write_csv(include_header=not (copy or first), quote_style="always")
                    out.write(text.encode())


def measure_tenfold_data(oulad: Path) -> None:
    runs = {}
    for times in (1, 10):
        with tempfile.TemporaryDirectory() as directory:
            write_oulad_copies(oulad, Path(directory), times)
            runs[times] = run_pipeline(Path(directory))
        print_result("scale", times_oulad=times, **runs[times])
    ratios = {name: round(runs[10][name] / runs[1][name], 2) for name in ("seconds", "peak_gb")}
    print_result("scale", ten_times_over_once=ratios)


def measure_large_course(_: Path) -> None:
    with tempfile.TemporaryDirectory() as directory, run_fresh_server() as server:
        api, tables = server.api, generate(25_000, finished=1, running=0)
        for name, frame in tables.items():
            frame.write_parquet(Path(directory, f"{name}.parquet"))
        with measure_cost(server) as cost:
            dataset = api.create_dataset()
            import_paths(api, dataset, [Path(directory)])
            api.run_job("/v1/models", {"name": "m", "dataset": dataset, "as_of_day": 55})
            scored = api.run_job("/v1/models/m/scorings", {"courses": ["SYN-1"]})
    counts = {"events": tables["events"].height, "predictions": scored["predictions"]}
    print_result("one synthetic course of 25,000", **counts, **vars(cost))


def measure_workers(oulad: Path) -> None:
    """Run each job once before timing it, so that each worker has imported its libraries."""
    seconds: dict[tuple[str, int], float] = {}
    with run_stack(workers=1, threads=1) as services:
        api, dataset = services.api, services.api.create_dataset()
        import_paths(api, dataset, [oulad])
        split = split_oulad(api, dataset)
        all_courses = {"courses": split["train_courses"] + split["test_courses"], "publish": False}

        def train_models(count: int) -> str:
            names = [make_unique_name("model") for _ in range(count)]
            recipe = {"dataset": dataset, "as_of_day": 55, **split}
            for job in [api.post("/v1/models", {"name": name, **recipe}) for name in names]:
                api.wait_for_job(job)
            return names[0]

        for count in (1, 2):
            if count == 2:
                services.launch("worker", "worker-2")
            api.run_job(f"/v1/models/{train_models(2)}/scorings", all_courses)
            with measure_cost() as one_training:
                model = train_models(1)
            with measure_cost() as scoring:
                api.run_job(f"/v1/models/{model}/scorings", all_courses)
            with measure_cost() as two_trainings:
                train_models(2)
            for job, cost in zip(JOBS, (one_training, scoring, two_trainings), strict=True):
                seconds[job, count] = cost.seconds
    for job in JOBS:
        one_worker, two_workers = seconds[job, 1], seconds[job, 2]
        print_result(
            "workers",
            job=job,
            one=one_worker,
            two=two_workers,
            speed_up=round(one_worker / two_workers, 2),
        )


PARTS = {
    "tenfold": measure_tenfold_data,
    "huge-course": measure_large_course,
    "workers": measure_workers,
}


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--only", choices=PARTS)
    options = parser.parse_args()
    for name, part in PARTS.items():
        if options.only in (None, name):
            part(options.data / "oulad")


if __name__ == "__main__":
    main()
