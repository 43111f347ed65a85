"""The sample installations in `tests/stored`, which earlier releases wrote."""

import json
import tarfile
from pathlib import Path

SAMPLE_DIRECTORY = Path(__file__).parents[2] / "stored"
REVISIONS = sorted(path.stem for path in SAMPLE_DIRECTORY.glob("*.json"))


def get_backup_path(revision):
    return SAMPLE_DIRECTORY / f"{revision}.tar.xz"


def extract_sample(revision, data_directory):
    with tarfile.open(get_backup_path(revision)) as archive:
        archive.extractall(data_directory, filter="data")


def read_sample_description(revision):
    return json.loads((SAMPLE_DIRECTORY / f"{revision}.json").read_text())
