import polars as pl
import pytest

from tellwhy.core.errors import ConflictError
from tellwhy.datasets.store import views
from tellwhy.datasets.synthetic import generate
from tellwhy.models import artifacts, service
from tellwhy.models.recipe import TrainingRequest
from tellwhy.models.training.job import resolve_recipe
from tellwhy_api.cli.client import ApiError
from tests.support.models.training import FAST_RECIPE, train_model
from tests.support.server import make_unique_name


@pytest.fixture(scope="module")
def dataset(model_card):
    return model_card["dataset"]


def test_only_finished_courses_are_accepted(api, dataset, model_card):
    assert model_card["recipe"]["train_courses"] == ["SYN-1"]
    assert [course["course"] for course in model_card["courses"]] == ["SYN-2"]
    assert "gender" in [attribute["attribute"] for attribute in model_card["audit"]["attributes"]]
    with pytest.raises(ApiError, match="SYN-3 has not finished"):
        train_model(api, dataset, train_courses=["SYN-3"])
    with pytest.raises(ApiError, match="no course 'SYN-9'"):
        train_model(api, dataset, test_courses=["SYN-9"])


def test_default_training_courses_exclude_ended_and_unlogged_ones(server, api):
    dataset, tables, course = api.create_dataset(), generate(60, 4, 0), pl.col("course")
    logged = (course != "SYN-2") & ((course != "SYN-3") | (pl.col("day") < 20))
    short = pl.when(course == "SYN-4").then(28).otherwise("length_days").alias("length_days")
    tables["events"] = tables["events"].filter(logged)
    api.upload_tables(dataset, tables | {"courses": tables["courses"].with_columns(short)})
    with server.create_context().begin_transaction() as db:
        dataset_view = views.open_dataset_view(db, dataset)
        for day, expected in ((34, ["SYN-1"]), (13, ["SYN-1", "SYN-3", "SYN-4"])):
            request = TrainingRequest(name="model", dataset=dataset, as_of_day=day)
            assert resolve_recipe(request, dataset_view)[0].train_courses == expected
    assert len(train_model(api, dataset, as_of_day=900)["recipe"]["train_courses"]) == 4


def test_delete_command_requires_confirmation_for_a_published_model(server, api, dataset):
    name = train_model(api, dataset)["name"]
    api.run_job(f"/v1/models/{name}/scorings", {"courses": ["SYN-1"], "publish": True})
    assert "Aborted" in server.run_cli("models", "delete", name, check=False).stderr
    assert api.get_items("/v1/models", name=name)
    server.run_cli("models", "delete", name, "--yes")
    assert not api.get_items("/v1/models", name=name)


@pytest.mark.parametrize(
    "overrides",
    [
        {"as_of_day": -1},
        {"families": []},
        {"algorithm": "magic"},
        {"max_features": 0},
        {"target": "outcome", "quantile": 0.5},
        {"train_courses": ["SYN-1"], "test_courses": ["SYN-1"]},
    ],
)
def test_invalid_request_returns_422(api, dataset, overrides):
    request = {"name": "never", "dataset": dataset} | FAST_RECIPE | overrides
    assert api.http.post("/v1/models", json=request).status_code == 422


def test_duplicate_name_returns_409(api, dataset, model_card):
    request = {"name": model_card["name"], "dataset": dataset} | FAST_RECIPE
    assert api.http.post("/v1/models", json=request).status_code == 409


def test_researcher_of_another_dataset_gets_404(api, dataset, model_card):
    other = api.with_role("researcher", api.create_dataset())
    url_path = f"/v1/models/{model_card['name']}"
    assert other.get_items("/v1/models") == []
    assert other.http.get(url_path).status_code == other.http.delete(url_path).status_code == 404
    request = {"name": "theirs", "dataset": dataset} | FAST_RECIPE
    assert other.http.post("/v1/models", json=request).status_code == 404
    assert api.with_role("researcher", dataset).get(url_path) == model_card


def test_retraining_is_reproducible_and_deletion_removes_its_files(server, api, model_card):
    name, storage = make_unique_name("again"), server.create_context().storage
    before = set(storage.list_files())
    api.run_job(f"/v1/models/{model_card['name']}/retrainings", {"name": name})
    retrained = api.get(f"/v1/models/{name}")
    assert (retrained["metrics"], retrained["features"]) == (
        model_card["metrics"],
        model_card["features"],
    )
    api.delete(f"/v1/models/{name}")
    assert api.http.get(f"/v1/models/{name}").status_code == 404
    assert set(storage.list_files()) <= before


def test_corrupt_model_file_is_rejected(server, api, dataset):
    name = train_model(api, dataset, test_courses=["SYN-2"])["name"]
    with server.create_context().begin_transaction() as db:
        model = service.get_model(db, name)
        db.storage.write(f"{model.storage_prefix}/estimators.npz", b"not an archive")
        with pytest.raises(ConflictError, match="Train it again"):
            artifacts.read_model_files(db.storage, model.storage_prefix)


def test_stored_card_uses_the_current_profile_sentences(api, dataset, model_card):
    first, profile = model_card["features"][0]["name"], f"/v1/datasets/{dataset}/profile"
    api.request("PATCH", profile, json={"sentences": {first: "Our own words"}})
    assert (
        api.get_items(f"/v1/models/{model_card['name']}/features")[0]["description"]
        == "Our own words"
    )
    api.request("PATCH", profile, json={"sentences": {first: None}})  # `dataset` is shared


def test_train_command_trains_a_regression_model(server, dataset):
    name = make_unique_name("scores")
    options = "--as-of-day 34 --target score --family expert --algorithm linear --test-course SYN-2"
    printed = server.run_cli("train", name, "--dataset", dataset, *options.split()).stdout
    assert f"R-squared {server.api.get(f'/v1/models/{name}')['metrics']['r2']:.3f}" in printed
    assert server.api.http.get(f"/v1/models/{name}/charts/roc").status_code == 404
