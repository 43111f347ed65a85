"""Load and cache the feature catalogue of a stored dataset."""

import threading
from dataclasses import replace

from cachetools import LRUCache

from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.errors import InvalidInputError
from tellwhy.datasets.orm import Dataset
from tellwhy.datasets.profile import Profile
from tellwhy.datasets.snapshot import Snapshot
from tellwhy.datasets.store import manifest, views
from tellwhy.features.catalogue import FeatureCatalogue, build_catalogue

MAX_COURSES = 12

# A build takes 1 to 2 seconds, and the page searches on each keystroke. It holds no student data.
_cache: LRUCache[tuple[object, ...], FeatureCatalogue] = LRUCache(maxsize=4)
_cache_lock = threading.Lock()


def get_catalogue(db: DatabaseSession, dataset: Dataset, as_of_day: int) -> FeatureCatalogue:
    pin, profile = manifest.get_current_version(db, dataset.name), Profile(**dataset.profile)
    settings = profile.model_dump_json(exclude={"words", "sentences"})
    # Live events invalidate an entry only when their count doubles or they are compacted.
    key = (dataset.storage_prefix, pin.version, pin.position.bit_length(), as_of_day, settings)
    with _cache_lock:
        if key not in _cache:
            snapshots = _sample_snapshots(views.open_dataset_view(db, pin), as_of_day)
            _cache[key] = build_catalogue(snapshots, profile)
        elif _cache[key].profile != profile:
            _cache[key] = replace(_cache[key], profile=profile)
        return _cache[key]


def _sample_snapshots(view: views.DatasetView, as_of_day: int) -> list[Snapshot]:
    """Return up to `MAX_COURSES` evenly spaced courses with a roster, finished ones if any."""
    rosters = view.load_rosters(view.list_course_ids())
    enrolled = [course for course, roster in rosters.items() if roster.students]
    courses = view.list_finished_courses(enrolled) or enrolled
    snapshots = view.take_snapshots(courses[:: -(-len(courses) // MAX_COURSES) or 1], as_of_day)
    if not any(snapshot.students.height for snapshot in snapshots):
        raise InvalidInputError(
            f"Dataset {view.pin.dataset} has no student enrolled on day {as_of_day}, so it has no "
            "features. Import a course with its roster, or choose another `as_of_day`."
        )
    return snapshots
