"""Comparison of the Rust port with tsfresh."""

import numpy as np
import pandas as pd

from tellwhy.features.families.tsfresh import calculators


def assert_equals_tsfresh(series):
    import tsfresh

    calculations = [item for item in calculators.list_all_calculations() if not item.is_divergent]
    values = calculators.compute_calculations(series, calculations, use_port=True)
    ids = np.repeat(np.arange(len(series)), [len(item) for item in series])
    reference = tsfresh.extract_features(
        pd.DataFrame({"id": ids, "x": np.concatenate(series)}),
        column_id="id",
        n_jobs=0,
        disable_progressbar=True,
    )
    assert reference.shape[1] == len(calculators.list_all_calculations()) == 783
    lengths = np.array([len(item) for item in series])
    for column, item in enumerate(calculations):
        name = f"x__{calculators.get_column_name(item)}"
        actual, expected = values[:, column], reference[name].to_numpy()
        defined = lengths >= item.min_length
        if '"angle"' in name:
            defined &= reference[name.replace("angle", "abs")].to_numpy() > 1e-6
            actual, expected = (np.exp(1j * np.radians(angle)) for angle in (actual, expected))
        assert np.isnan(actual[~defined]).all(), name
        np.testing.assert_allclose(actual[defined], expected[defined], 1e-6, 1e-7, err_msg=name)
