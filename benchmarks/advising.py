"""Benchmark clustering on MIDFIELD, the elbow rule, and the latency of stories and caseloads."""

import random
import statistics
import time
from collections.abc import Iterable
from io import BytesIO
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

from benchmarks.harness import build_parser, measure_cost, print_result, run_fresh_server
from tellwhy.advising.clustering.clusters import cluster_students
from tellwhy.advising.clustering.trajectories import build_trajectories
from tellwhy.advising.schemas import ClusterRequest
from tellwhy.advising.timelines.terms import build_term_timelines
from tellwhy.datasets.synthetic import generate
from tellwhy_api.cli.commands.imports import import_paths
from tests.support.advising.records import build_degree_timelines, generate_groups
from tests.support.server import ApiClient

MAPPING = Path(__file__).parents[1] / "docs" / "examples" / "midfield.yaml"
ADVISEE_COUNT = 2000
SEEDS = range(100, 108)  # the elbow rule was tuned on other seeds


def measure_latencies(client: ApiClient, urls: Iterable[str]) -> dict[str, float]:
    """Time the first request, which may load the data, separately from the later ones."""
    times = []
    for url in urls:
        started = time.perf_counter()
        client.request("GET", url)
        times.append(round(1000 * (time.perf_counter() - started), 1))
    first, *later = times
    return {"first_ms": first, "median_ms": statistics.median(later), "slowest_ms": max(later)}


def measure_clustering(api: ApiClient, dataset: str) -> None:
    url = f"/v1/datasets/{dataset}"
    with measure_cost() as cold:
        clusters = api.get(f"{url}/clusters")
    # A different `threshold` misses the cache, so each request clusters again.
    warm = measure_latencies(api, (f"{url}/clusters?threshold={n}" for n in range(4)))

    def fetch_table(name: str) -> pl.DataFrame:
        response = api.request("GET", f"{url}/tables/{name}?format=parquet")
        return pl.read_parquet(BytesIO(response.content))

    timelines = build_term_timelines(
        fetch_table("students"), fetch_table("terms"), fetch_table("grades"), {}
    )
    measures, _ = timelines.resolve_features(clusters["features"])
    with threadpool_limits(1):
        matrix = build_trajectories(timelines.periods, measures, clusters["periods"]).matrix
        # The reference for inertia restarts on all rows, so its time is not comparable.
        fits = [KMeans(p["k"], n_init=10, random_state=0).fit(matrix) for p in clusters["elbow"]]
    excess = [
        p["inertia"] / fit.inertia_ - 1 for p, fit in zip(clusters["elbow"], fits, strict=True)
    ]
    print_result(
        "clusters",
        students=clusters["students"],
        left_out=clusters["left_out"],
        columns=matrix.shape[1],
        first_request_seconds=cold.seconds,
        later_request_seconds=warm["median_ms"] / 1000,
        largest_inertia_excess_percent=round(100 * max(excess), 2),
    )
    students = random.Random(0).sample(timelines.students["student"].to_list(), 100)
    print_result(
        "degree stories", **measure_latencies(api, (f"{url}/students/{s}/story" for s in students))
    )


def measure_elbow() -> None:
    """Count correct values of k for groups simulated in the GPA, with uninformative credits."""
    for credits in ("constant", "scatter", "scatter about each student's own level"):
        is_correct = []
        for groups, scatter, seed in product((2, 3, 4, 5), (0.12, 0.3), SEEDS):
            students, terms = generate_groups(groups, 300, seed, scatter, credits != "constant")
            levels = np.random.default_rng(seed).normal(size=len(students))
            if "own level" in credits:
                for term in terms:
                    term["credits"] += levels[int(term["student"][1:])]
            timelines = build_degree_timelines(terms, students)
            is_correct.append(cluster_students(timelines, ClusterRequest()).summary.k == groups)
        print_result("elbow", credits=credits, runs=len(is_correct), right_k=sum(is_correct))


def measure_caseload(api: ApiClient) -> None:
    """Time an advisor of all students in two synthetic running courses, scored for two weeks."""
    tables, dataset = generate(students=ADVISEE_COUNT, finished=1, running=2), api.create_dataset()
    courses = ["SYN-2", "SYN-3"]
    students = tables["enrolments"].filter(pl.col("course").is_in(courses))["student"].unique()
    tables["advisees"] = pl.DataFrame(
        {"advisor": "a01", "student": students.sort()[:ADVISEE_COUNT]}
    )
    api.upload_tables(dataset, tables)
    for day in (48, 55):
        model = {"name": f"day-{day}", "dataset": dataset, "as_of_day": day}
        api.run_job("/v1/models", model | {"families": ["expert"], "algorithm": "linear"})
        api.run_job(f"/v1/models/day-{day}/scorings", {"courses": courses, "publish": True})
    advisor, url = api.with_role("advisor", dataset, advisor="a01"), f"/datasets/{dataset}"
    student_urls = [f"{url}/students/{student}" for student in tables["advisees"]["student"][:30]]
    for name, urls in {
        "caseload page": [f"{url}/caseload"] * 20,
        "whole caseload as JSON": [f"/v1{url}/caseload?limit={ADVISEE_COUNT}"] * 20,
        "stories with reasons": [f"/v1{student}/story" for student in student_urls],
        "student page": [f"{student}?show=true" for student in student_urls],
    }.items():
        print_result(name, advisees=tables["advisees"].height, **measure_latencies(advisor, urls))


def main() -> None:
    arguments = build_parser(__doc__).parse_args()
    with run_fresh_server() as server:
        dataset = server.api.create_dataset()
        files = sorted((arguments.data / "midfield").glob("*.parquet"))
        import_paths(server.api, dataset, files, mapping=MAPPING.read_text())
        measure_clustering(server.api, dataset)
    measure_elbow()
    with run_fresh_server() as server:
        measure_caseload(server.api)


if __name__ == "__main__":
    main()
