"""Requests shared by the fairness API and browser tests."""

from tests.support.server import make_unique_name

SURVEY_ITEMS = [f"preparedness_{number}" for number in (1, 2, 3, 4)]
LOW_GROUP = {"attribute": "preparedness", "group": ["low"]}


def train_model(api, dataset, name=None, **overrides):
    recipe = {"dataset": dataset, "as_of_day": 35, "families": ["expert"], "max_features": 13}
    name = name or make_unique_name("model")
    api.run_job("/v1/models", {"name": name, **recipe, **overrides})
    return name


def submit_form(api, dataset, route, frame=None, **fields):
    files = None if frame is None else {"file": ("table.csv", frame.write_csv())}
    return api.run_job(f"/v1/datasets/{dataset}/{route}", files=files, data=fields)
