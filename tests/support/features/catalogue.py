"""API helpers for the feature catalogue tests."""

from tests.support.features.courses import get_tables


def import_dataset(api, **overrides):
    dataset = api.create_dataset()
    names = ("courses", "enrolments", "events", "assessments", "submissions")
    api.upload_tables(dataset, {name: get_tables()[name] for name in names} | overrides)
    return dataset


def get_description(api, dataset, name):
    [entry] = api.get_items(f"/v1/datasets/{dataset}/features", name=name)
    return entry["description"]
