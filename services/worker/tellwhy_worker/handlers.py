"""Maps each stored job kind to its handler, which is imported on first use."""

from functools import cache
from pkgutil import resolve_name
from threading import RLock

from tellwhy.jobs.runner import JobHandler

HANDLER_PATHS = {
    "connectors.sync": "tellwhy_worker.tasks.connectors:sync_connector",
    "datasets.import_files": "tellwhy_worker.tasks.datasets:import_files",
    "datasets.compact_inbox": "tellwhy_worker.tasks.datasets:compact_inbox",
    "fairness.compare": "tellwhy_worker.tasks.fairness:compare_models",
    "fairness.sweep": "tellwhy_worker.tasks.fairness:sweep_quantiles",
    "fairness.analyse_paths": "tellwhy_worker.tasks.fairness:analyse_paths",
    "fairness.simulate": "tellwhy_worker.tasks.fairness:simulate_table",
    "fairness.score_survey": "tellwhy_worker.tasks.fairness:score_survey",
    "models.train": "tellwhy_worker.tasks.models:train_model",
    "models.course_features": "tellwhy_worker.tasks.models:compute_feature_batch",
    "monitoring.refresh": "tellwhy_worker.tasks.monitoring:refresh_published_reports",
    "predictions.score": "tellwhy_worker.tasks.predictions:score_courses",
    "predictions.score_batch": "tellwhy_worker.tasks.predictions:score_batch",
    "privacy.erase": "tellwhy_worker.tasks.privacy:erase_student",
    "studies.build": "tellwhy_worker.tasks.studies:build_study",
    "tutoring.discover": "tellwhy_worker.tasks.tutoring:discover_tutor",
    "watch.check": "tellwhy_worker.tasks.watch:check_watch",
}
_import_lock = RLock()


@cache
def load_handler(kind: str) -> JobHandler:
    # Two threads that import one numeric library concurrently can see it partly initialised.
    with _import_lock:
        return resolve_name(HANDLER_PATHS[kind])
