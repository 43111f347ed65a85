"""The demo's steps, in order."""

from pathlib import Path

from tellwhy_api.cli.client import Client
from tellwhy_api.cli.output import print_text
from tellwhy_api.demo import advising, courses, study, tutoring, watch
from tellwhy_api.demo.state import Demo

MAIN_STEPS = (courses.import_courses, courses.train_and_score, study.run_study)
# OULAD has no running course, no advisors and no order of actions.
SYNTHETIC_STEPS = (watch.watch_courses, advising.run_advising_step, tutoring.run_demo)


def run_steps(client: Client, source: Path | None) -> Demo:
    """Run each step, skipping work that an earlier run left in the data directory."""
    name, study_day = ("oulad", 111) if source else ("demo", 55)
    demo = Demo(client, source, dataset=name, model=name, as_of_day=55, study_day=study_day)
    print_text(f"Running the whole job on {source or 'synthetic courses'}.\n")
    for step in MAIN_STEPS if source else MAIN_STEPS + SYNTHETIC_STEPS:
        step(demo)
    return demo
