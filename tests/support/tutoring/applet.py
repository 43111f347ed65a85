"""Create tutors from simulated learners, and post scripted actions to them."""

from datetime import timedelta
from itertools import cycle
from types import SimpleNamespace

from tellwhy.tutoring import simulation
from tellwhy_api.cli.client import build_url_path
from tests.support.server import make_unique_name

# (activity, following pause in seconds). HASTY has every planted low-gain habit.
HASTY = [("reset", 4), ("auto_solve", 5), ("fine_step", 0.5), ("backtrack", 0.5), ("reset", 4)]
CAREFUL = [("arc_click", 4), ("fine_step", 9), ("arc_click", 4), ("backtrack", 12)]


def import_learners(api, learners, dataset=None):
    dataset, files = dataset or api.create_dataset(), simulation.build_import_files(learners)
    del files["profile.json"]
    api.run_job(
        f"/v1/datasets/{dataset}/imports", files=[("files", file) for file in files.items()]
    )
    return dataset


def discover_tutor(api, dataset, **options):
    name = make_unique_name("tutor")
    api.run_job("/v1/tutors", {"name": name, "dataset": dataset, **options})
    return name


def build_actions(*parts):
    """Return actions that cycle through the pattern of each (pattern, length) in `parts`."""
    actions, time = [], simulation.START_TIME
    for pattern, length in parts:
        for _, (activity, pause) in zip(range(length), cycle(pattern), strict=False):
            actions.append({"id": f"a{len(actions)}", "activity": activity, "time": str(time)})
            time += timedelta(seconds=pause)
    return actions


def build_learner_url(tutor, student):
    return build_url_path("/v1/tutors/{}/learners/{}", tutor, student)


def post_actions(api, tutor, student, actions):
    """Post `actions`, and return the resulting hints by action number."""
    decisions = (
        api.post(f"{build_learner_url(tutor, student)}/actions", action) for action in actions
    )
    return {
        number: decision["hint"] for number, decision in enumerate(decisions, 1) if decision["hint"]
    }


def create_tutor_with_hint(api, student="live", dataset=None):
    dataset = import_learners(api, simulation.generate_learners(150, separation=2), dataset)
    name = discover_tutor(api, dataset, courses=[simulation.COURSE])
    (hint,) = post_actions(api, name, student, build_actions((HASTY, 10))).values()
    return SimpleNamespace(name=name, dataset=dataset, student=student, hint=hint["id"])
