"""Shared by the benchmarks: a fresh server, time and memory measurement, and output."""

import argparse
import json
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import psutil

from tests.support.processes import ManagedProcess
from tests.support.server import Server, run_server

SAMPLES_PER_PROCESS_SCAN = 10


def build_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--data", type=Path, default=Path("../shared/data"), help="the public data sets"
    )
    return parser


@contextmanager
def run_fresh_server(backend: str = "sqlite", **settings: Any) -> Iterator[Server]:
    with (
        tempfile.TemporaryDirectory() as directory,
        run_server(Path(directory), backend, **settings) as server,
    ):
        yield server


@dataclass
class Cost:
    seconds: float = 0.0
    peak_gb: float = 0.0


def list_processes(programs: Iterable[ManagedProcess]) -> list[psutil.Process]:
    processes = []
    for program in programs:
        with suppress(psutil.NoSuchProcess):
            processes += program.list_process_tree()
    return processes


@contextmanager
def measure_cost(*programs: ManagedProcess) -> Iterator[Cost]:
    """Measure wall time, and the peak total resident memory of `programs` and their children."""
    cost, finished = Cost(), threading.Event()

    def sample_memory() -> None:
        for sample_index in count():
            if sample_index % SAMPLES_PER_PROCESS_SCAN == 0:
                processes = list_processes(programs)
            if not processes or finished.wait(0.05):
                return
            resident_bytes = 0
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    resident_bytes += process.memory_info().rss
            cost.peak_gb = max(cost.peak_gb, round(resident_bytes / 1e9, 2))

    threading.Thread(target=sample_memory, daemon=True).start()
    started = time.perf_counter()
    try:
        yield cost
    finally:
        cost.seconds = round(time.perf_counter() - started, 3)
        finished.set()


def print_result(name: str, **metrics: Any) -> None:
    print(json.dumps({"benchmark": name, **metrics}), flush=True)
