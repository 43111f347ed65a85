"""How often monitoring flags synthetic courses with and without a shift, and OULAD's of 2014."""

from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.accuracy import split_oulad, train_model
from benchmarks.harness import build_parser, print_result, run_fresh_server
from tellwhy.core.errors import TellwhyError
from tellwhy.monitoring import drift
from tellwhy_api.cli.commands.imports import import_paths
from tests.support.monitoring import simulation

# The constants of `monitoring/drift.py` were chosen on seeds below this one.
FIRST_TEST_SEED = 1000
TRAINING_COURSE_COUNTS = (1, 2, 6)
TRAINING_CLASS_SIZE = 150
# Each course loses a random share of its visits, up to this one.
VARIATIONS = (0.0, 0.25)
CLASS_SIZES = (15, 30, 100, 300)


def measure_flag_rates(seeds: range, course_count: int, families: list[str]) -> None:
    """Train a model per seed and setting, and test `course_count` new courses of each size."""
    flagged: Counter[tuple[str, int, str]] = Counter()
    totals: Counter[tuple[str, int]] = Counter()
    for seed, training_count, variation in product(seeds, TRAINING_COURSE_COUNTS, VARIATIONS):
        rng = np.random.default_rng([seed, training_count, round(100 * variation)])
        features, courses = simulation.train_on_courses(
            rng, training_count, TRAINING_CLASS_SIZE, variation, families=families
        )
        reference = drift.fit_reference(courses)
        for class_size, _ in product(CLASS_SIZES, range(course_count)):
            values_by_shift = simulation.simulate_feature_values(
                rng, features, class_size, simulation.SHIFTS, variation
            )
            groups = [("all", 0), ("class_size", class_size), ("training_courses", training_count)]
            totals.update(groups)
            for shift, values in values_by_shift.items():
                if drift.detect_shifts(reference, values)[1]:
                    flagged.update((*group, shift) for group in groups)
    for (name, value), total in sorted(totals.items()):
        rates = {s: round(flagged[name, value, s] / total, 3) for s in simulation.SHIFTS}
        print_result("flag rate", **({name: value} if value else {}), courses=total, **rates)


def measure_oulad(data_directory: Path, day: int) -> None:
    """Train on the 2013 courses, and monitor those of 2014."""
    with run_fresh_server() as server:
        api, dataset = server.api, server.api.create_dataset()
        import_paths(api, dataset, [data_directory / "oulad"])
        split = split_oulad(api, dataset)
        model = train_model(api, dataset=dataset, as_of_day=day, marking_days=0, **split)["name"]
        rejected = []
        for course in split["test_courses"]:
            try:
                api.run_job(f"/v1/models/{model}/scorings", {"courses": [course]})
            except TellwhyError:
                rejected.append(course)
        reports = api.get_items(f"/v1/models/{model}/monitoring")
    print_result(
        "monitoring on OULAD",
        day=day,
        scored=len(reports),
        rejected=rejected,
        drifted={r["course"]: r["drifted_feature_count"] for r in reports if r["drifted_features"]},
        degraded={r["course"]: r["degradations"] for r in reports if r["degradations"]},
    )


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--only", choices=["synthetic", "oulad"])
    parser.add_argument("--first-seed", type=int, default=FIRST_TEST_SEED)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--courses", type=int, default=5, help="per model and class size")
    parser.add_argument("--families", nargs="+", default=["expert", "featuretools", "tsfresh"])
    parser.add_argument("--day", type=int, default=27, help="of the OULAD model")
    arguments = parser.parse_args()
    if arguments.only != "oulad":
        seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
        measure_flag_rates(seeds, arguments.courses, arguments.families)
    if arguments.only != "synthetic":
        measure_oulad(arguments.data, arguments.day)


if __name__ == "__main__":
    main()
