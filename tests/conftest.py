import os
from datetime import datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import HealthCheck, settings

from tellwhy.core.clock import OFFSET_FILE_VARIABLE
from tests.support import processes
from tests.support.clock import set_clock
from tests.support.in_process import run_in_process
from tests.support.server import run_server

settings.register_profile(
    "quick",
    max_examples=30,
    derandomize=True,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

MISSING_DATA_REASON = "the real data sets are absent"
pytest_plugins = [
    f"tests.fixtures.{file.stem}" for file in Path(__file__).with_name("fixtures").glob("*.py")
]


def pytest_addoption(parser):
    parser.addoption(
        "--backend",
        choices=["sqlite", "postgres"],
        default="sqlite",
        help="the database of the `server` fixture; postgres also selects Redis",
    )
    parser.addoption(
        "--no-skips", action="store_true", help="fail on any skip, except for absent data"
    )
    parser.addoption(
        "--now",
        type=datetime.fromisoformat,
        help="start the clock of the tests, servers and workers at this ISO 8601 time",
    )


def pytest_configure(config):
    # The test workers inherit these. Thread pools that spin would compete with them for the cores.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    os.environ["PYTHONPATH"] = str(Path(__file__).parent / "support" / "startup")
    if (start_time := config.getoption("now")) and OFFSET_FILE_VARIABLE not in os.environ:
        directory = TemporaryDirectory()
        config.add_cleanup(directory.cleanup)
        offset_file = Path(directory.name, "offset")
        set_clock(offset_file, start_time)
        os.environ[OFFSET_FILE_VARIABLE] = str(offset_file)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if (
        report.skipped
        and item.config.getoption("no_skips")
        and MISSING_DATA_REASON not in str(report.longrepr)
    ):
        report.outcome, report.longrepr = "failed", f"may not be skipped: {report.longrepr}"
    return report


def pytest_itemcollected(item):
    """Mark each test by its directory, and assign it a worker group."""
    level, *_ = item.path.relative_to(Path(__file__).parent).parts
    if level == "system":
        item.add_marker("system")
    # A domain's API and browser tests share session fixtures, so one worker runs them all.
    group = item.path.parent.name if level in ("api", "browser") else item.path.stem
    item.add_marker(pytest.mark.xdist_group(group))


def pytest_collection_modifyitems(config, items):
    """On PostgreSQL, run only the tests that use the shared server."""
    if config.getoption("backend") == "postgres":
        items[:] = [item for item in items if "server" in item.fixturenames]


@pytest.fixture(scope="session")
def real_data():
    """The directory of public data sets that CONTRIBUTING.md describes."""
    directory = Path(
        os.getenv("TELLWHY_TEST_DATA") or Path(__file__).parents[2] / "shared" / "data"
    )
    return directory if directory.is_dir() else pytest.skip(f"{MISSING_DATA_REASON}: {directory}")


@pytest.fixture(scope="session")
def server(request, tmp_path_factory):
    """The shared server: in this process on SQLite, and `tellwhy serve` on PostgreSQL."""
    directory, backend = tmp_path_factory.mktemp("server"), request.config.getoption("backend")
    server_context = run_in_process if backend == "sqlite" else partial(run_server, backend=backend)
    with server_context(directory, log_error_messages=True) as server:
        yield server


@pytest.fixture(scope="session")
def api(server):
    return server.api


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = processes.find_program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """A fresh browser tab. An error in a page's script fails the test."""
    errors = []
    with browser.new_context() as context:
        new_page = context.new_page()
        new_page.on("pageerror", lambda error: errors.append(error))
        yield new_page
    assert not errors


@pytest.fixture
def sign_in(page):
    def sign_in_client(client):
        page.goto(client.post("/v1/sign-in-links")["link"])
        page.wait_for_url(lambda url: "/sign-in" not in url)
        return page

    return sign_in_client
