import gzip
import random
import tarfile
from pathlib import Path

import polars as pl
import pytest
from sqlalchemy import select

from tellwhy import migrations
from tellwhy.core.context import AppContext
from tellwhy.core.errors import InvalidInputError
from tellwhy.core.settings import Settings
from tellwhy.datasets.orm import Dataset
from tellwhy.datasets.store import views
from tellwhy.privacy.archive import CHECKSUM_MEMBER
from tellwhy.privacy.backup import create_backup, restore_backup
from tests.support.datasets.tables import import_tables

ENROLMENTS = pl.DataFrame({"course": ["c1", "c2"], "student": ["s1", "s2"]})


def create_context(directory):
    context = AppContext(Settings(data=directory, database_url=None, storage_url=None))
    migrations.upgrade_database(context.engine, context.storage)
    return context


@pytest.fixture(scope="module")
def backups(tmp_path_factory):
    """A backup, and the same members in a plain tar archive without a checksum."""
    directory = tmp_path_factory.mktemp("backups")
    context = create_context(directory / "data")
    with context.begin_transaction() as db:
        db.create_named(Dataset, "d")
        import_tables(db, "d", {"enrolments": ENROLMENTS})
    paths = {kind: directory / f"{kind}.tar" for kind in ("checksum", "no_checksum")}
    create_backup(context, paths["checksum"])
    with (
        tarfile.open(paths["checksum"]) as source,
        tarfile.open(paths["no_checksum"], "w") as target,
    ):
        for member in source:
            if member.name != CHECKSUM_MEMBER:
                target.addfile(member, source.extractfile(member))
    return paths


def list_members(path):
    with tarfile.open(path) as archive:
        return archive.getmembers()


def toggle_bit(content, offset):
    return content[:offset] + bytes([content[offset] ^ 1]) + content[offset + 1 :]


def assert_all_rejected(directory, contents):
    context, path = create_context(directory / "data"), Path(directory, "backup.tar")
    for content in contents:
        path.write_bytes(content)
        with pytest.raises(InvalidInputError, match="not a whole tellwhy backup"):
            restore_backup(context, path)
    assert context.storage.list_files() == {}
    with context.begin_transaction() as db:
        assert db.scalars(select(Dataset)).all() == []


@pytest.mark.parametrize("kind", ["checksum", "no_checksum"])
@pytest.mark.parametrize("encode", [bytes, gzip.compress])
def test_an_intact_backup_restores(backups, tmp_path, kind, encode):
    context, path = create_context(tmp_path / "data"), tmp_path / "backup"
    path.write_bytes(encode(backups[kind].read_bytes()))
    restore_backup(context, path)
    with context.begin_transaction() as db:
        restored = views.open_dataset_view(db, "d").read("enrolments")
    assert restored.select("course", "student").equals(ENROLMENTS)


@pytest.mark.parametrize("kind", ["checksum", "no_checksum"])
def test_a_truncated_backup_restores_nothing(backups, tmp_path, kind):
    content = backups[kind].read_bytes()
    sizes = [m.offset + extra for m in list_members(backups[kind]) for extra in (0, 100, 512)]
    sizes += [
        len(content) - 1,
        len(content) - 512,
        *random.Random(0).sample(range(len(content)), 20),
    ]
    truncated = [content[:size] for size in sizes]
    assert_all_rejected(tmp_path, [*truncated, gzip.compress(content)[:-4]])


def test_a_flipped_bit_restores_nothing(backups, tmp_path):
    content = backups["checksum"].read_bytes()
    offsets = [m.offset + extra for m in list_members(backups["checksum"]) for extra in (0, 512)]
    offsets += [len(content) - 1, *random.Random(0).sample(range(len(content)), 40)]
    assert_all_rejected(tmp_path, (toggle_bit(content, offset) for offset in offsets))


def test_a_corrupt_backup_without_a_checksum_restores_nothing(backups, tmp_path):
    content = backups["no_checksum"].read_bytes()
    database, *_, last = list_members(backups["no_checksum"])
    corrupted = [
        toggle_bit(content, database.offset_data),
        toggle_bit(content, last.offset),
        toggle_bit(content, last.offset_data + last.size - 1),
        content[: last.offset].ljust(len(content), b"\0"),
    ]
    assert_all_rejected(tmp_path, corrupted)


def test_a_missing_backup_is_an_error_that_names_the_path(tmp_path):
    with pytest.raises(InvalidInputError, match=r"absent\.tar is not a file"):
        restore_backup(create_context(tmp_path), tmp_path / "absent.tar")


def test_a_backup_of_an_earlier_schema_without_a_checksum_restores(tmp_path):
    sample, path = tmp_path / "sample", tmp_path / "backup.tar"
    with tarfile.open(Path(__file__).parents[2] / "stored" / "0002.tar.xz") as archive:
        archive.extractall(sample, filter="data")
    with tarfile.open(path, "w") as archive:
        for name in ("tellwhy.db", "files"):
            archive.add(sample / name, name)
    context = create_context(tmp_path / "data")
    restore_backup(context, path)
    with context.begin_transaction() as db:
        assert len(
            views.open_dataset_view(db, db.scalars(select(Dataset.name)).first()).read("students")
        )
