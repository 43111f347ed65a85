import io
import json

import polars as pl

from tellwhy.core.database.session import DatabaseSession
from tellwhy.datasets.orm import Dataset
from tellwhy.features import service
from tests.support.features.catalogue import get_description, import_dataset
from tests.support.features.courses import FAMILIES, get_tables

MIN_SCORE = "MIN(submissions.PERCENTILE(score))"


def test_catalogue_filters_sorts_paginates_and_exports(api, catalogue_dataset):
    dataset = catalogue_dataset
    url_path = f"/v1/datasets/{dataset}/features"
    first = api.with_role("researcher", dataset).get(url_path, limit=50)
    exported = pl.read_csv(io.BytesIO(api.http.get(url_path, params={"format": "csv"}).content))
    assert exported.height == first["total"] > 5000
    assert set(exported["family"]) == set(FAMILIES)
    assert exported["description"].is_unique().all()
    assert exported["readability"].is_sorted(descending=True)
    assert [row["name"] for row in api.get(first["next"])["items"]] == list(
        exported["name"][50:100]
    )

    assert api.get_items(url_path, q="LOWEST rank scores", family="featuretools", root="score") == [
        {
            "name": MIN_SCORE,
            "family": "featuretools",
            "description": "Your lowest score, as a rank among all scores in your course",
            "unit": "out of 1",
            "root": "score",
            "depth": 2,
            "functions": ["rank", "minimum"],
            "readability": 4.5,
            "overridden": False,
        }
    ]
    assert api.get(url_path, sort="readability", limit=1)["items"][0]["readability"] == 1
    assert api.get(url_path, q="(((")["total"] == 0


def test_dataset_without_students_or_event_order_returns_422(api):
    response = api.http.get(f"/v1/datasets/{api.create_dataset()}/features")
    assert response.status_code == 422 and "Import a course" in response.json()["detail"]

    daily = import_dataset(api, events=get_tables()["events"].drop("time").filter(activity="forum"))
    url_path = f"/v1/datasets/{daily}/features"
    assert api.get(url_path)["total"] > 1000
    response = api.http.get(url_path, params={"family": "ngrams"})
    assert response.status_code == 422 and "requires ordered events" in response.json()["detail"]


def test_researcher_of_another_dataset_gets_404(api, catalogue_dataset):
    dataset = catalogue_dataset
    other_client = api.with_role("researcher", api.create_dataset())
    for url_path in ("/v1/datasets/{}/features", "/v1/datasets/{}/words", "/datasets/{}/features"):
        assert other_client.http.get(url_path.format(dataset)).status_code == 404


def test_commands_rename_reword_and_restore_defaults(server, api, catalogue_dataset):
    dataset = catalogue_dataset
    server.run_cli("features", "rename", dataset, "forum", "the café")
    api.http.patch(f"/v1/datasets/{dataset}/profile", json={"sentences": {MIN_SCORE: "Worst mark"}})
    assert (
        get_description(api, dataset, "forum__maximum") == "Your most clicks on the café in one day"
    )
    listed = server.run_cli("features", "list", dataset, "--search", "worst mark", "--json")
    assert [(row["name"], row["overridden"]) for row in json.loads(listed.stdout)] == [
        (MIN_SCORE, True)
    ]

    assert "the forum" in server.run_cli("features", "rename", dataset, "forum").stdout
    assert "Your lowest score" in server.run_cli("features", "reword", dataset, MIN_SCORE).stdout


def test_catalogue_cache_is_invalidated_when_live_events_double(server, api):
    name, student = import_dataset(api), get_tables()["enrolments"]["student"][0]

    def post_and_list_features(count):
        event = {"course": "SYN-1", "student": student, "activity": "forum", "day": 3}
        if events := [event | {"id": f"{count}-{n}"} for n in range(count)]:
            api.post(f"/v1/datasets/{name}/events", {"events": events})
        with DatabaseSession(server.create_context()) as db:
            return service.get_catalogue(db, db.get_one(Dataset, name), 20).features

    before, first, second = map(post_and_list_features, (0, 8, 1))
    assert before is not first and first is second
