"""Features and models on the public data sets."""

import numpy as np
import polars as pl

from tellwhy_api.cli.commands.imports import import_paths
from tests.support.features.tsfresh_reference import assert_equals_tsfresh
from tests.support.models.training import train_model


def test_port_equals_tsfresh_on_oulad_clicks(real_data):
    clicks = pl.read_csv(real_data / "oulad" / "studentVle.csv.gz", n_rows=60_000)
    clicks = clicks.filter(pl.col("date").is_between(0, 55))
    series = []
    for key in (["id_student"], ["id_student", "id_site"]):  # dense series, then sparse ones
        for _, rows in list(clicks.group_by(key, maintain_order=True))[:200:10]:
            series.append(np.bincount(rows["date"], rows["sum_click"], 56))
    assert_equals_tsfresh(series)


def test_epm_r_squared_exceeds_the_published_value(api, real_data):
    dataset = api.create_dataset()
    import_paths(api, dataset, [real_data / "epm.zip"])
    model_card = train_model(api, dataset, as_of_day=0)
    assert model_card["evaluation"]["enrolments"] == 443
    assert model_card["metrics"]["r2"] > max(0.443, model_card["baseline"]["metrics"]["r2"])
