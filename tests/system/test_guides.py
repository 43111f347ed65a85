"""Runs each guide in `docs/guides` in one shell, against the demo server.

Every `sh` block is run. A `text` block after one is its expected output; `...` matches any text.
"""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from scripts.generate import ROOT
from tellwhy.core.clock import get_utc_now
from tests.support import processes
from tests.support.moodle.synthetic_site import SyntheticSite
from tests.support.server import Server

GUIDES = sorted(ROOT.glob("docs/guides/*.md"))
STEP_PATTERN = re.compile(
    r"^```sh\n(.*?)^```\n(?:\s*^```text\n(.*?)^```\n)?", re.MULTILINE | re.DOTALL
)
# This section of the operator's guide starts from an empty installation.
CONNECT_SECTION = re.compile(r"^## Connect the LMS\n.*?(?=^## )", re.MULTILINE | re.DOTALL)
STEP_SEPARATOR = "\x1e"


def remove_whitespace(text):
    return "".join(text.split())


@pytest.mark.parametrize("guide", GUIDES, ids=lambda guide: guide.stem)
def test_guide_commands_print_the_documented_output(guide, demo_server, tmp_path):
    run_steps(CONNECT_SECTION.sub("", guide.read_text()), demo_server, tmp_path)


@pytest.mark.parametrize("finished_course_count", [4, 0])
def test_three_commands_publish_every_running_course(finished_course_count, tmp_path):
    (section,) = CONNECT_SECTION.findall((ROOT / "docs/guides/operator.md").read_text())
    with processes.run_postgres() as moodle, Server(tmp_path, admin_key="") as server:
        counts = {"finished_course_count": finished_course_count}
        counts["course_count"] = finished_course_count + 2
        site = SyntheticSite(moodle.url, get_utc_now(), running_day=17, **counts).create_tables()
        password = urlsplit(moodle.url).password
        variables = {
            "MOODLE_DATABASE": moodle.url.replace(f":{password}", ""),
            "TELLWHY_CONNECTOR_SECRET": password,
        }
        run_steps(section, server, tmp_path, **variables)

        api = server.api.with_key((server.data / "admin.key").read_text())
        running = set(site.simulation.courses.filter(is_finished=False)["shortname"])
        watches = api.get_items("/v1/datasets/uni/watches")
        assert {watch["course"]: watch["problems"] for watch in watches} == {c: [] for c in running}
        predictions = api.with_role("integration", "uni").get_items("/v1/datasets/uni/predictions")
        assert {(row["course"], row["as_of_day"]) for row in predictions} == {
            (course, 13) for course in running
        }


def run_steps(text, server, directory, **variables):
    processes.find_program("curl"), processes.find_program("jq")
    steps = STEP_PATTERN.findall(text.replace("http://127.0.0.1:8000", server.url))
    assert steps
    # The reader's shell has no settings: commands must discover the server.
    environment = {
        k: v
        for k, v in server.environment.items()
        if k.removeprefix("TELLWHY_").lower() not in server.settings
    } | variables
    environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), environment["PATH"]])
    (directory / "reader").mkdir()
    script = "".join(f"{commands}printf {STEP_SEPARATOR}\n" for commands, _ in steps)
    result = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script],
        cwd=directory / "reader",
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=900,
    )
    outputs = result.stdout.split(STEP_SEPARATOR)
    assert result.returncode == 0, f"{steps[len(outputs) - 1][0]}\n{outputs[-1]}\n{result.stderr}"
    for (commands, expected), output in zip(steps, outputs, strict=False):
        matches = doctest.OutputChecker().check_output
        assert not expected or matches(
            remove_whitespace(expected), remove_whitespace(output), doctest.ELLIPSIS
        ), f"{commands}\nprinted:\n{output}"
