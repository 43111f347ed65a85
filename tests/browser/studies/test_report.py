import polars as pl

from tests.support.studies.analysis import LOG, create_native_study, download_file, import_study


def test_report_page_links_to_other_cohorts(server, api, sign_in):
    unfinished = {"finished_at": None}  # excluded, so that no figures are rendered
    study = create_native_study(server, {"p1": unfinished, "p2": unfinished | {"simulated": True}})
    page = sign_in(api)
    page.goto(f"{api.url}/studies/{study}/report")
    page.get_by_role("link", name="Show the simulated participants").click()
    page.get_by_text("The results say nothing about real people").wait_for()
    assert page.get_by_role("link", name="Show the").all_inner_texts() == [
        "Show the real participants"
    ]


def test_report_is_self_contained_and_escapes_html(api, page, sign_in, tmp_path):
    label = "<b id=x>tsfresh</b>"
    study = import_study(api, LOG.with_columns(pl.col("condition").replace("tsfresh", label)))
    saved = tmp_path / "report.html"
    saved.write_bytes(download_file(api, study, "report", reference="expert").content)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(saved.as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [saved.as_uri()]
    assert f"lower in “{label}”" in page.inner_text(".findings")
    assert page.locator("#x").count() == 0
    figures = page.eval_on_selector_all(
        "figure img", "all => all.map(i => i.naturalWidth && i.alt)"
    )
    assert len(figures) == 7
    assert all(label in alternative for alternative in figures)
    assert page.evaluate("document.documentElement.scrollWidth") <= 375

    sign_in(api).goto(f"{api.url}/studies/{study}/report")
    page.select_option("#reference", "featuretools")
    page.get_by_role("button", name="Test again").click()
    page.get_by_text("compared with “featuretools”").first.wait_for()
