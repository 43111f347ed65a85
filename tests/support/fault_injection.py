"""A workload that runs while processes are killed, and the invariants that must then hold."""

import itertools
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import polars as pl

from tellwhy.core.errors import TellwhyError
from tellwhy.datasets.synthetic import generate
from tellwhy_api.cli.client import ApiError
from tests.support import processes, sample_installation
from tests.support.studies import helpers

EVENT_BATCH_SIZE = 20


def retry_request(call, *arguments, **options):
    """Retry `call` until it succeeds. A 4xx error is raised at once."""
    deadline = time.monotonic() + 180
    while True:
        try:
            return call(*arguments, **options)
        except TellwhyError as error:
            if error.status < 500 or time.monotonic() > deadline:
                raise
            time.sleep(0.1)


class FaultWorkload:
    """A context manager that runs the workload, and verifies the invariants on exit."""

    def __init__(self, api):
        self.api, self.dataset, self.tables = api, api.create_dataset(), generate(60, 2, 0)
        self.base = f"/v1/datasets/{self.dataset}"
        api.upload_tables(self.dataset, self.tables)
        self.study, self.code = helpers.create_open_study(api)
        self.decisions = self.events = 0
        self.finished_jobs = {}
        self._stop, self._pool = threading.Event(), ThreadPoolExecutor()

    def __enter__(self):
        tasks = (
            self._complete_study,
            self._send_events,
            self._import_and_train,
            self._assert_atomic_visibility,
        )
        self._futures = [self._pool.submit(self._repeat, task) for task in tasks]
        return self

    def __exit__(self, failure, *_):
        self._stop.set()
        if failure is None:
            for task in self._futures:
                task.result()
            self._verify_invariants()

    def _repeat(self, task):
        for number in itertools.takewhile(lambda _: not self._stop.is_set(), itertools.count()):
            task(number)

    def _complete_study(self, number):
        body = {"join_code": self.code, "external_id": f"person-{number}"}
        token = retry_request(self.api.post, f"/v1/studies/{self.study}/participants", body)[
            "token"
        ]
        participant = self.api.with_key(token)
        step = retry_request(participant.get, "/v1/stimuli/next")
        while step["kind"] != "done":
            next_step = retry_request(participant.post, "/v1/decisions", helpers.build_answer(step))
            self.decisions += "trust" in step["requires"]
            step = next_step
            time.sleep(0.02)

    def _send_events(self, number):
        student = self.tables["enrolments"].row(0, named=True)
        event = {"course": student["course"], "student": student["student"], "day": 100}
        ids = (f"live-{number}-{index}" for index in range(EVENT_BATCH_SIZE))
        batch = [event | {"id": id, "resource": id, "activity": "live"} for id in ids]
        retry_request(self.api.post, f"{self.base}/events", {"events": batch})
        self.events += EVENT_BATCH_SIZE
        time.sleep(0.1)

    def _copy_course(self, course):
        """Return the first course's tables with `course` as its id."""
        return {
            name: self.tables[name].filter(course="SYN-1").with_columns(course=pl.lit(course))
            for name in ("courses", "enrolments", "events")
        }

    def _import_and_train(self, number):
        files = [
            ("files", (f"{n}.csv", t.write_csv()))
            for n, t in self._copy_course(f"copy-{number}").items()
        ]
        self._wait_for_job(retry_request(self.api.post, f"{self.base}/imports", files=files))
        name, courses = f"{self.dataset}-{number}", ["SYN-1", "SYN-2"]
        try:
            self._wait_for_job(
                retry_request(
                    sample_installation.submit_training,
                    self.api,
                    self.dataset,
                    name,
                    train_courses=courses,
                )
            )
        except ApiError as error:
            assert error.status == 409, (
                "only an earlier request, whose reply was lost, can conflict"
            )

    def _wait_for_job(self, job):
        def get_finished_job():
            state = retry_request(self.api.get, f"/v1/jobs/{job['id']}")
            return state["finished_at"] and state

        self.finished_jobs[job["id"]] = processes.wait_until(get_finished_job, 600)

    def _assert_atomic_visibility(self, _):
        """Assert that no partly imported course or partly saved model is visible."""
        expected_tables = self._copy_course("any")
        for course in retry_request(self.api.get_items, f"{self.base}/courses")[-3:]:
            if course["course"].startswith("copy-"):
                events = retry_request(
                    self.api.get, f"{self.base}/tables/events", course=course["course"]
                )
                assert course["students"] == expected_tables["enrolments"].height
                assert events["total"] == expected_tables["events"].height
        for model in retry_request(self.api.get_items, "/v1/models", dataset=self.dataset)[-1:]:
            assert retry_request(self.api.get, f"/v1/models/{model['name']}/audit")["summary"]
        time.sleep(1)

    def _verify_invariants(self):
        def list_finished_jobs():
            jobs = self.api.get_items("/v1/jobs", dataset=self.dataset)
            return all(job["finished_at"] for job in jobs) and jobs

        jobs = processes.wait_until(list_finished_jobs, 600)
        assert self.finished_jobs == {
            job["id"]: job for job in jobs if job["id"] in self.finished_jobs
        }
        self.jobs = Counter(job["error"] or job["state"] for job in jobs)
        trained = [
            j["result"]["model"] for j in jobs if j["kind"] == "models.train" and j["result"]
        ]
        models = [model["name"] for model in self.api.get_items("/v1/models", dataset=self.dataset)]
        assert sorted(trained) == sorted(models)

        log = helpers.list_decisions(self.api, self.study)
        assert len(log) == len({(d["participant"], d["task"], d["level"]) for d in log})
        assert len(log) == self.decisions > 0
        live = self.api.get_items(f"{self.base}/tables/events", course="SYN-1", activity="live")
        assert len(live) == len({event["resource"] for event in live}) == self.events > 0


def kill_stack_services(stack, kill_count, interval_seconds):
    service_names = itertools.cycle(["api", "worker-1", "redis", "postgres"])
    for name in itertools.islice(service_names, kill_count):
        time.sleep(interval_seconds)
        stack.processes[name].kill()
        stack.processes[name].start()


def kill_serve_processes(server, kill_count, interval_seconds):
    """Alternately kill the API, whose workers then exit, and a worker, which the API restarts."""
    for number in range(kill_count):
        time.sleep(interval_seconds)
        api, *workers = server.list_process_tree()
        if number % 2:
            next(worker for worker in workers if "long" in worker.cmdline()).kill()
        else:
            api.kill()
            server.process.wait()
            processes.wait_until(lambda: not any(map(processes.is_alive, workers)))  # noqa: B023
            server.start()
