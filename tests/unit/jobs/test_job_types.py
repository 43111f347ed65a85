"""Job kinds and argument keys are a stored format: jobs queued before an upgrade must run."""

from pathlib import Path
from pkgutil import resolve_name

import tellwhy
from tellwhy.core.database.base import get_storage_prefix_columns
from tellwhy.core.database.orm_registry import ORM_MODULES, load_metadata
from tellwhy.jobs.job_types import JobType
from tellwhy_worker.handlers import HANDLER_PATHS, load_handler

PACKAGE_ROOT = Path(tellwhy.__file__).parent
RELEASED_ARGUMENTS = {
    "datasets.import_files": {"names": ["a.csv"], "options": {"course": "c1"}, "admin": False},
    "datasets.compact_inbox": {},
    "fairness.compare": {"request": {"simulation": "a1"}, "model": "m"},
    "fairness.sweep": {"request": {"simulation": "a1"}, "model": "m"},
    "fairness.analyse_paths": {"request": {"syntax": "y ~ x"}, "file": "a.csv"},
    "fairness.simulate": {"request": {"model": "m", "rows": 1000}},
    "fairness.score_survey": {"request": {"name": "anxiety", "items": ["q1"]}, "file": "a.csv"},
    "models.train": {"name": "m", "dataset": "d", "as_of_day": 30},
    "models.course_features": {"courses": ["c1"], "order": "a/b", "output": "a/c"},
    "predictions.score": {"model": "m", "courses": ["c1"], "publish": None},
    "predictions.score_batch": {
        "model": "m",
        "courses": ["c1"],
        "pin": {"dataset": "d", "version": 1, "position": 0},
        "job": "j",
    },
    "privacy.erase": {"student": "s1", "names": ["s1", "alias"]},
    "studies.build": {"name": "s", "settings": {}, "replaces": None},
    "tutoring.discover": {"name": "t", "dataset": "d"},
    "watch.check": {"course": "c1"},
}


def get_module_name(path):
    return ".".join(path.relative_to(PACKAGE_ROOT.parent).with_suffix("").parts)


def collect_job_types():
    return {
        value.kind: value
        for path in PACKAGE_ROOT.rglob("job_types.py")
        for value in vars(resolve_name(get_module_name(path))).values()
        if isinstance(value, JobType)
    }


def test_every_job_type_has_a_handler():
    assert collect_job_types().keys() == HANDLER_PATHS.keys()
    assert all(callable(load_handler(kind)) for kind in HANDLER_PATHS)


def test_released_arguments_round_trip():
    job_types = collect_job_types()
    for kind, arguments in RELEASED_ARGUMENTS.items():
        parsed = job_types[kind].arguments_class.model_validate(arguments)
        assert parsed.model_dump(mode="json", exclude_unset=True) == arguments


def test_every_module_that_defines_a_table_is_listed():
    paths = [path for path in PACKAGE_ROOT.rglob("*.py") if "__tablename__" in path.read_text()]
    assert {get_module_name(path) for path in paths} == set(ORM_MODULES)


def test_tables_that_own_files_mark_their_storage_prefix():
    marked = {
        name for name, table in load_metadata().tables.items() if get_storage_prefix_columns(table)
    }
    assert marked >= {"analyses", "datasets", "jobs", "models", "table_files"}
