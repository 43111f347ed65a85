"""Time the screening of all candidates on OULAD, the survivors' computation, and the catalogue.

Training does the same work among other stages; direct calls isolate its share. The times include
library imports.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from benchmarks import harness
from tellwhy.datasets.store import views
from tellwhy.features import screening
from tellwhy.models.matrices import matrix_of

DAY = 55


def main() -> None:
    oulad = harness.build_parser(__doc__).parse_args().data / "oulad"
    seconds: dict[str, float] = {}

    @contextmanager
    def time_stage(name: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        seconds[name] = round(time.perf_counter() - started, 3)

    with harness.run_fresh_server() as server:
        dataset = server.api.create_dataset()
        server.run_cli("import", dataset, oulad)
        for name in ("catalogue_first", "catalogue_again"):
            with time_stage(name):
                server.api.get(f"/v1/datasets/{dataset}/features", as_of_day=DAY)

        with server.create_context().begin_transaction() as db:
            view = views.open_dataset_view(db, dataset)
        snapshots = view.take_snapshots(view.list_course_ids(), DAY, marking_days=0)
        training = view.read_outcomes(
            [course for course in view.list_course_ids() if "2013" in course]
        )
        targets = training.with_columns(target=(pl.col("outcome") == "fail").cast(pl.Float64))

    with time_stage("screening"):
        result = screening.screen(snapshots, targets, view.profile, ["featuretools", "tsfresh"])
    survivors = [feature for family in result.survivors.values() for feature in family]
    with time_stage("survivors_one_thread"):
        rows = matrix_of(snapshots, survivors).height
    harness.print_result(
        "features",
        candidates=result.candidates,
        screened_on=result.students,
        survivors=len(survivors),
        computed_for=rows,
        seconds=seconds,
    )


if __name__ == "__main__":
    main()
