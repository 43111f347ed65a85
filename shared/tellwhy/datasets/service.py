"""Transactions that create, update and delete datasets."""

from tellwhy.access import audit
from tellwhy.access.principal import Principal
from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.errors import ForbiddenError
from tellwhy.datasets.orm import Dataset
from tellwhy.datasets.profile import Profile
from tellwhy.datasets.schemas import ProfileUpdate
from tellwhy.datasets.store import manifest


def create_dataset(db: DatabaseSession, name: str) -> Dataset:
    return db.create_named(Dataset, name)


def update_profile(
    db: DatabaseSession, caller: Principal, dataset: str, update: ProfileUpdate
) -> Profile:
    if (update.fit_to_show or update.synthetic) and caller.role != "admin":
        raise ForbiddenError("Only an admin may set `fit_to_show` or `synthetic` to true.")
    row = manifest.lock_dataset(db, dataset)
    row.profile = update.apply_to(row.profile)
    audit.record_action(db, caller, "profile.change", dataset)
    return Profile(**row.profile)


def delete_dataset(db: DatabaseSession, caller: Principal, dataset: Dataset) -> None:
    db.delete_with_files(dataset)
    audit.record_action(db, caller, "dataset.delete", subject=dataset.name)
