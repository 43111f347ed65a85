import pytest

from tellwhy_api.cli.client import ApiError


def test_lists_filter_sort_page_and_export(api):
    dataset = api.create_dataset()
    for name in ("b", "=1+1", "a"):
        api.post("/v1/keys", {"name": name, "role": "researcher", "dataset": dataset})
    first = api.get("/v1/keys", dataset=dataset, name=["a", "b"], sort="-name", limit=1)
    second = api.get(first["next"])
    assert (first["total"], second["next"]) == (2, None)
    assert [page["items"][0]["name"] for page in (first, second)] == ["b", "a"]
    assert "'=1+1," in api.http.get("/v1/keys", params={"dataset": dataset, "format": "csv"}).text
    with pytest.raises(ApiError, match="Cannot filter by 'digest'"):
        api.get("/v1/keys", digest="x")
