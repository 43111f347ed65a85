"""Convert each model's `model.skops` to `estimators.npz`, version 1.

A skops file is a zip archive of `.npy` files and a `schema.json` tree. This reads it as data, and
imports none of the classes that it names. `model.skops` stays, so the previous release still opens
the data after a rollback.
"""

import json
import logging
from io import BytesIO
from typing import Any
from zipfile import ZipFile

import sqlalchemy as sa
from alembic import context, op

from tellwhy.core.errors import ConflictError

revision = "0004"
down_revision = "0003"

log = logging.getLogger("tellwhy.migrations")

FAIR_KINDS = {
    "tellwhy.fairness.seldonian.SeldonianLogisticRegression": "seldonian",
    "tellwhy.fairness.adversarial.AdversarialNetwork": "adversarial",
}
# Each maps a key of the new format to the attribute in the skops file.
SCORE_KEYS = {"score_moments": "courses", "score_mean": "mean", "score_std": "spread"}
PLAIN_KEYS = {"intercept": "intercept", "weights": "weights"}
SCALER_KEYS = {
    "clip_low": "low",
    "clip_high": "high",
    "arcsinh_scale": "knee",
    "mean": "mean",
    "std": "spread",
    "missing_rate": "undefined",
}
LEAF_KEYS = {
    "condition_feature": "feature",
    "condition_low": "low",
    "condition_high": "high",
    "condition_missing": "missing",
    "leaf_paths": "asks",
    "leaf_values": "value",
    "leaf_pattern_rates": "seen",
}
FAIR_KEYS = {
    "intercept": "base_",
    "weights": "coef_",
    "centres": "centres_",
    "has_missing": "has_missing_",
}


def upgrade() -> None:
    """Skip a missing or corrupt file. Any other storage error aborts the upgrade."""
    storage = context.config.attributes["storage"]
    models = op.get_bind().execute(sa.text("SELECT name, folder FROM models ORDER BY name")).all()
    prefixes = op.get_bind().scalars(sa.text("SELECT folder FROM datasets")).all()
    # A skipped model is never converted, so a wrong storage location must not skip them all.
    if models and not any(map(storage.list_files, prefixes)):
        raise ConflictError(
            "The database has models to convert, but the storage has none of this installation's "
            "files, so the upgrade changed nothing. Check TELLWHY_STORAGE_URL and `--data`. If the "
            "files are lost, restore a backup, or delete the models with the previous release."
        )
    for name, prefix in models:
        try:
            content = convert_archive(storage.read(f"{prefix}/model.skops"))
        except FileNotFoundError, CorruptArchiveError:
            log.warning("model file missing or corrupt; retrain the model", extra={"model": name})
        else:
            storage.write(f"{prefix}/estimators.npz", content)


class CorruptArchiveError(Exception):
    pass


def convert_archive(content: bytes) -> bytes:
    import numpy as np  # every start imports this module

    try:
        archive = ZipFile(BytesIO(content))
        *folds, final = read_node(json.loads(archive.read("schema.json")), archive)
        records = [convert_member(member) for member in (final, *folds)]
    except Exception as error:  # a corrupt zip file raises many unrelated types
        raise CorruptArchiveError from error
    arrays: dict[str, Any] = {}
    for index, record in enumerate(records):
        for key in [key for key, value in record.items() if isinstance(value, np.ndarray)]:
            arrays[f"{index}/{key}"] = record.pop(key)
    header, buffer = json.dumps({"version": 1, "models": records}), BytesIO()
    np.savez(buffer, allow_pickle=False, header=header.encode(), **arrays)
    return buffer.getvalue()


def read_node(node: dict[str, Any], archive: ZipFile) -> Any:
    """Decode a node. An object becomes a dict of its attributes, with its path under `class`."""
    import numpy as np

    match node["__loader__"]:
        case "JsonNode":
            return json.loads(node["content"])
        case "ListNode" | "TupleNode":
            return [read_node(item, archive) for item in node["content"]]
        case "DictNode":
            return {key: read_node(value, archive) for key, value in node["content"].items()}
        case "NdArrayNode":
            array = np.load(BytesIO(archive.read(node["file"])), allow_pickle=False)
            return array if array.ndim else array.item()
        case "ObjectNode":
            class_path = f"{node['__module__']}.{node['__class__']}"
            return read_node(node["content"], archive) | {"class": class_path}
    raise ValueError(f"Unknown node type {node['__loader__']!r}.")


def convert_member(member: dict[str, Any]) -> dict[str, Any]:
    learner = member["learner"]
    record = {"features": member["names"]} | rename_keys(member["scales"], SCORE_KEYS)
    if learner["class"] == "tellwhy.models.learners.FairLearner":
        classifier = learner["classifier"]
        record |= {"kind": FAIR_KINDS[classifier["class"]], "shift": learner["shift"]}
        record |= {f"knots/{column}": knots for column, knots in enumerate(classifier["knots_"])}
        return record | rename_keys(classifier, FAIR_KEYS)
    record |= {"kind": "plain"} | rename_keys(learner, PLAIN_KEYS)
    record |= rename_keys(learner["scaler"], SCALER_KEYS)
    return record | (rename_keys(learner["leaves"], LEAF_KEYS) if learner["leaves"] else {})


def rename_keys(attributes: dict[str, Any], keys: dict[str, str]) -> dict[str, Any]:
    return {new_key: attributes[old_key] for new_key, old_key in keys.items()}
