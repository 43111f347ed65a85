"""Batching small courses must not change any course's results."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tellwhy.core.errors import TellwhyError
from tellwhy.datasets.store import views
from tellwhy.datasets.synthetic import generate
from tellwhy.features import registry
from tellwhy.models.matrices import matrix_of
from tests.support.server import make_unique_name

DAY = 34


@pytest.fixture(scope="module")
def uneven_dataset(api):
    """Only SYN-1 logs minutes, SYN-2 has no submissions, and SYN-3 logs a student of SYN-1."""
    tables, dataset = generate(20, finished=5, running=0), api.create_dataset()
    course, events = pl.col("course"), tables["events"]
    unenrolled_events = events.filter(course="SYN-1").head(50).with_columns(course=pl.lit("SYN-3"))
    events = pl.concat([events, unenrolled_events]).filter(
        (course != "SYN-5") | (pl.col("day") < 10)
    )
    events = events.filter((course != "SYN-4") | (pl.col("day") < 20))
    tables["events"] = events.with_columns(minutes=pl.when(course == "SYN-1").then("day"))
    tables["submissions"] = tables["submissions"].filter(course != "SYN-2")
    api.upload_tables(dataset, tables)
    return dataset


@pytest.mark.parametrize("family", ["expert", *registry.AUTOMATIC_FAMILIES])
def test_features_are_equal_batched_and_unbatched(server, uneven_dataset, family):
    with server.create_context().begin_transaction() as db:
        dataset_view = views.open_dataset_view(db, uneven_dataset)
        batched = dataset_view.take_snapshots(dataset_view.list_course_ids(), DAY)
        unbatched = [
            views.open_dataset_view(db, uneven_dataset, [c]).take_snapshots([c], DAY)
            for c in dataset_view.list_course_ids()
        ]
    features = registry.list_candidates(batched, dataset_view.profile, family)[::5]
    assert len(dataset_view.batch_courses(dataset_view.list_course_ids())) == 1
    assert_frame_equal(
        matrix_of(batched, features),
        pl.concat(matrix_of(snapshots, features) for snapshots in unbatched),
    )


def test_rejected_scoring_names_every_ineligible_course(api, uneven_dataset):
    name = make_unique_name("model")
    recipe = {"as_of_day": DAY, "families": ["expert"], "train_courses": ["SYN-1", "SYN-2"]}
    api.run_job(
        "/v1/models",
        {
            "name": name,
            "dataset": uneven_dataset,
            "target": "score",
            "algorithm": "linear",
            **recipe,
        },
    )
    with pytest.raises(TellwhyError, match=r"'SYN-4' cannot be scored.*Nor can 'SYN-5'"):
        api.run_job(f"/v1/models/{name}/scorings", {"courses": ["SYN-3", "SYN-4", "SYN-5"]})
    assert not api.get_items(f"/v1/models/{name}/predictions")
