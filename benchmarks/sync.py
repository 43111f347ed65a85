"""Time a Moodle connector's first sync against psql's CSV export, and then its hourly syncs."""

import argparse
import statistics
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.harness import build_parser, measure_cost, print_result
from benchmarks.moodle_database import open_site
from tellwhy.integrations.connectors.moodle.queries import QUERIES
from tests.support.clock import set_clock
from tests.support.moodle.schema import TABLES
from tests.support.moodle.simulation import SITE_COURSE_ID, SiteOptions
from tests.support.moodle.synthetic_site import SyntheticSite
from tests.support.processes import find_program, wait_until
from tests.support.server import Server

CONNECTOR_PATH = "/v1/datasets/moodle/connectors/moodle"
EXPORT_COUNT, HOUR_COUNT = 3, 3
POLL_SECONDS = 0.05
MAX_IDLE_CPU_SECONDS = 0.1
OWN_ACTIONS = (
    "FROM {logstore_standard_log} WHERE realuserid IS NULL AND anonymous = 0"
    f" AND origin IN ('web', 'ws') AND courseid > {SITE_COURSE_ID}"
)


@dataclass
class SyncResult:
    seconds: float
    cpu_seconds: float  # of tellwhy's processes
    peak_gb: float
    events: int


def expand_tables(site: SyntheticSite, query: str) -> str:
    return query.format_map({name: site.quote_table(name) for name in TABLES})


def time_export(site: SyntheticSite, queries: list[str]) -> float:
    """Return the seconds that one psql process takes to write each query's rows to a CSV file."""
    script = "".join(
        f"\\copy ({expand_tables(site, query)}) TO '{index}.csv' CSV\n"
        for index, query in enumerate(queries)
    )
    command = [find_program("psql"), "-Xq", "-v", "ON_ERROR_STOP=1", site.url]
    with tempfile.TemporaryDirectory() as directory, measure_cost() as cost:
        subprocess.run(command, input=script, text=True, cwd=directory, check=True)
    return cost.seconds


def measure_baseline(site: SyntheticSite) -> float:
    """Export the rows and columns that the connector reads, and return the fastest time."""
    course_ids = site.simulation.courses["course_id"].to_list()
    log_query = f"SELECT courseid, userid, timecreated, contextinstanceid, eventname {OWN_ACTIONS}"
    table_queries = [
        f"SELECT {', '.join(query.columns.values())} {query.build_from_sql(course_ids)}"
        for query in QUERIES.values()
    ]
    log_seconds, table_seconds = (
        min(time_export(site, queries) for _ in range(EXPORT_COUNT))
        for queries in ([log_query], table_queries)
    )
    print_result("psql to CSV", log_seconds=log_seconds, other_table_seconds=table_seconds)
    return log_seconds + table_seconds


def read_cpu_seconds(server: Server) -> float:
    total_seconds = 0.0
    for process in server.list_process_tree():
        with suppress(psutil.NoSuchProcess):
            total_seconds += sum(process.cpu_times()[:4])
    return total_seconds


def wait_for_startup(server: Server) -> None:
    """Wait for the workers to import their libraries, which they do after the API is ready."""

    def is_idle() -> bool:
        initial_cpu_seconds = read_cpu_seconds(server)
        time.sleep(2)
        return read_cpu_seconds(server) - initial_cpu_seconds < MAX_IDLE_CPU_SECONDS

    wait_until(is_idle, timeout_seconds=600)


def measure_sync(server: Server, site: SyntheticSite, after_log_id: int) -> SyncResult:
    """Run a sync, and check that it stores each student's own action after `after_log_id`."""
    api, initial_cpu_seconds = server.api, read_cpu_seconds(server)
    with measure_cost(server) as cost:
        job = api.post(f"{CONNECTOR_PATH}/syncs")
        while job["state"] in ("queued", "running"):
            time.sleep(POLL_SECONDS)
            job = api.get(f"/v1/jobs/{job['id']}")
    cpu_seconds = round(read_cpu_seconds(server) - initial_cpu_seconds, 2)
    event_count = api.wait_for_job(job)["tables"].get("events", {}).get("added", 0)
    student_ids = site.simulation.enrolments["user_id"]
    expected_count = site.loader.query_integer(
        f"SELECT count(*) {expand_tables(site, OWN_ACTIONS)} AND id > {after_log_id}"
        f" AND userid BETWEEN {student_ids.min()} AND {student_ids.max()}"
    )
    problems = api.get(CONNECTOR_PATH)["problems"]
    if problems or event_count != expected_count:
        raise SystemExit(f"The sync added {event_count} of {expected_count} events. {problems}")
    return SyncResult(cost.seconds, cpu_seconds, cost.peak_gb, event_count)


def run_benchmark(site: SyntheticSite, directory: Path) -> None:
    print_result(
        "synthetic Moodle",
        courses=site.options.course_count,
        running_courses=site.options.course_count - site.options.finished_course_count,
        students=site.options.student_count,
        enrolments=site.simulation.enrolments.height,
        log_rows=site.get_last_log_id(),
    )
    baseline_seconds = measure_baseline(site)
    offset_file = directory / "clock_offset"
    set_clock(offset_file, site.current_time)
    with Server(directory, offset_file) as server:
        wait_for_startup(server)
        server.api.post("/v1/datasets", {"name": "moodle"})
        # Neither a scheduled sync nor a watch's training may overlap the timed syncs.
        connector = {"kind": "moodle", "url": site.url, "every_minutes": 1440, "watch": False}
        server.api.request("PUT", CONNECTOR_PATH, json=connector | {"timezone": "UTC"})
        first = measure_sync(server, site, 0)
        times_psql = round(first.seconds / baseline_seconds, 2)
        print_result("first sync", **vars(first), times_psql=times_psql)
        hour_seconds = []
        for _ in range(HOUR_COUNT):
            last_log_id = site.get_last_log_id()
            site.append_hour()
            set_clock(offset_file, site.current_time)
            hour = measure_sync(server, site, last_log_id)
            hour_seconds.append(hour.seconds)
            print_result("sync of one new hour", **vars(hour))
        percent = round(100 * statistics.median(hour_seconds) / first.seconds, 1)
        print_result("median hour", percent_of_first_sync=percent)
        print_result(
            "sync of no change", **vars(measure_sync(server, site, site.get_last_log_id()))
        )


def parse_arguments() -> argparse.Namespace:
    parser = build_parser(__doc__)
    parser.add_argument("--courses", type=int, default=600, help="a third of them are finished")
    parser.add_argument("--students", type=int, default=30_000, help="each takes four courses")
    parser.add_argument("--log-rows", type=int, default=20_000_000)
    parser.add_argument(
        "--database-directory", type=Path, help="keeps the generated database for later runs"
    )
    parser.add_argument("--prepare-only", action="store_true", help="only generate the database")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    options = SiteOptions(
        course_count=arguments.courses,
        finished_course_count=arguments.courses // 3,
        student_count=arguments.students,
        courses_per_student=4,
        log_row_count=arguments.log_rows,
    )
    with (
        tempfile.TemporaryDirectory() as database_directory,
        tempfile.TemporaryDirectory() as server_directory,
        open_site(arguments.database_directory or Path(database_directory), options) as site,
    ):
        if not arguments.prepare_only:
            run_benchmark(site, Path(server_directory))


if __name__ == "__main__":
    main()
