"""Audit a stored model on demand: for a pair of attributes, or for ones imported after training."""

from collections.abc import Sequence

import polars as pl

from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.errors import ConflictError
from tellwhy.datasets.store import views
from tellwhy.fairness.auditing import groups
from tellwhy.fairness.auditing.metrics import audit_predictions, cross_attributes
from tellwhy.fairness.schemas import Audit
from tellwhy.models import queries, service
from tellwhy.models.orm import Model


def read_attributes(
    db: DatabaseSession, model: Model, rows: pl.DataFrame, extra_names: Sequence[str] = ()
) -> pl.DataFrame:
    """Return the current sensitive attributes and `extra_names` for the model's `rows`."""
    dataset_view = views.open_dataset_view(db, model.dataset, live=False)
    tables = {"enrolments": dataset_view.read_enrolments()}
    return groups.join_attributes(rows, tables, dataset_view.profile, extra_names)


def audit_model(db: DatabaseSession, model: Model, attribute_names: Sequence[str] = ()) -> Audit:
    """Audit all sensitive attributes, or one in `attribute_names`, or the intersections of two."""
    card, held_out = service.get_card(db, model), queries.read_held_out_rows(db.storage, model)
    if card.evaluation.method == "none":
        return card.audit
    if held_out.is_empty():
        raise ConflictError(
            f"All held-out students of model {model.name!r} have been erased. Train it again."
        )
    attributes = read_attributes(db, model, held_out, attribute_names)
    if len(attribute_names) == 2:
        attributes = cross_attributes(attributes, *attribute_names).to_frame()
    elif attribute_names:
        attributes = groups.get_group_labels(attributes, *attribute_names).to_frame()
    sentences = {feature.name: feature.description for feature in card.features}
    values = held_out[list(sentences)]
    return audit_predictions(
        held_out, attributes, card.audit.threshold, values, sentences, calibrated=card.calibrated
    )
