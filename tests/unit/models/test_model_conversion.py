"""The migration that converts `model.skops` to `estimators.npz`."""

import errno
from io import BytesIO
from zipfile import ZipFile

import pytest

from tellwhy import migrations
from tellwhy.core.context import AppContext
from tellwhy.core.errors import ConflictError
from tellwhy.core.settings import Settings
from tellwhy.core.storage import Storage
from tellwhy.models.artifacts import read_model_files
from tests.support.models.conversion import assert_models_converted, read_prefixes, upgrade_context
from tests.support.models.stored_samples import extract_sample


@pytest.fixture
def context(tmp_path):
    extract_sample("0002", tmp_path)
    return AppContext(Settings(data=tmp_path))


def read_files(storage):
    return {path: storage.read(path) for path in storage.list_files()}


def test_an_interrupted_upgrade_keeps_the_old_data_and_can_be_repeated(context, monkeypatch):
    storage, original_files = context.storage, read_files(context.storage)
    write_file, written_paths = storage.write, []

    def write_until_disk_full(path, content):
        if len(written_paths) == 2:
            raise OSError(errno.ENOSPC, "No space left on device")
        written_paths.append(path)
        write_file(path, content)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(storage, "write", write_until_disk_full)
        upgrade_context(context)
    assert migrations.get_revision(context.engine) == "0002"

    upgrade_context(context)
    converted_files = read_files(storage)
    assert original_files.items() <= converted_files.items()
    assert_models_converted(storage, read_prefixes(context))
    upgrade_context(context)
    assert read_files(storage) == converted_files


def test_a_read_error_aborts_the_upgrade_instead_of_skipping_the_model(context, monkeypatch):
    def deny_access(path):
        raise PermissionError(path)

    monkeypatch.setattr(context.storage, "read", deny_access)
    with pytest.raises(PermissionError):
        upgrade_context(context)
    assert migrations.get_revision(context.engine) == "0002"


@pytest.mark.parametrize("foreign_files", [{}, {"other-dataset/model/model.skops": b"foreign"}])
def test_a_wrong_storage_location_aborts_the_upgrade(context, tmp_path, foreign_files):
    wrong_storage = Storage(Settings(data=tmp_path / "wrong"))
    for path, content in foreign_files.items():
        wrong_storage.write(path, content)
    with pytest.raises(ConflictError, match=r"none of this installation's.*TELLWHY_STORAGE_URL"):
        migrations.upgrade_database(context.engine, wrong_storage)
    assert migrations.get_revision(context.engine) == "0002"
    assert read_files(wrong_storage) == foreign_files

    upgrade_context(context)
    assert_models_converted(context.storage, read_prefixes(context))


def test_the_upgrade_continues_if_only_the_model_files_are_lost(context):
    for prefix in read_prefixes(context).values():
        context.storage.delete(prefix)
    upgrade_context(context)
    assert migrations.get_revision(context.engine) >= "0004"


def test_missing_and_corrupt_files_affect_only_their_own_models(context, caplog):
    storage, prefixes = context.storage, read_prefixes(context)
    broken = {name: prefixes.pop(name) for name in ("logistic", "boosted", "adversarial")}
    missing, truncated, foreign = (storage.root / p / "model.skops" for p in broken.values())
    missing.unlink()
    truncated.write_bytes(truncated.read_bytes()[:5000])
    with ZipFile(buffer := BytesIO(), "w") as archive:
        archive.writestr("schema.json", '{"__loader__": "FunctionNode"}')
    foreign.write_bytes(buffer.getvalue())

    upgrade_context(context)
    assert {record.model for record in caplog.records if hasattr(record, "model")} == set(broken)
    assert_models_converted(storage, prefixes)
    for prefix in broken.values():
        with pytest.raises(ConflictError, match="tellwhy models retrain"):
            read_model_files(storage, prefix)
