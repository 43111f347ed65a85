from prometheus_client.parser import text_string_to_metric_families


def test_metrics_count_requests_by_their_routes_template(api):
    def count_requests():
        families = text_string_to_metric_families(api.http.get("/metrics").text)
        expected = {"method": "GET", "route": "/v1/datasets/{dataset}", "status": "200"}
        samples = (sample for family in families for sample in family.samples)
        return sum(s.value for s in samples if s.name.endswith("_count") and s.labels == expected)

    dataset, before = api.create_dataset(), count_requests()
    responses = [api.http.get(f"/v1/datasets/{dataset}") for _ in range(3)]
    assert count_requests() == before + 3
    assert dataset not in api.http.get("/metrics").text
    assert len({response.headers["X-Request-Id"] for response in responses}) == 3
