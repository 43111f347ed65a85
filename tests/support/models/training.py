"""Training through the API."""

from tests.support.server import make_unique_name

FAST_RECIPE = {"as_of_day": 34, "families": ["expert"], "algorithm": "linear"}


def train_model(api, dataset, **options):
    name = make_unique_name("model")
    api.run_job("/v1/models", {"name": name, "dataset": dataset} | FAST_RECIPE | options)
    return api.get(f"/v1/models/{name}")
