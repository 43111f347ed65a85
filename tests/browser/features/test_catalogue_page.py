from playwright.sync_api import expect

from tests.support.features.catalogue import get_description


def test_page_searches_rewords_and_escapes_html(api, catalogue_dataset, sign_in):
    dataset = catalogue_dataset
    page = sign_in(api)
    page.goto(f"{api.url}/datasets/{dataset}/features")
    page.get_by_label("Search").fill("quiz__median")
    expect(page.get_by_role("status")).to_have_text("Features 1 to 1 of 1", timeout=30_000)

    page.get_by_role("button", name="Reword quiz__median").click()
    page.get_by_label("The sentence that people should read").fill("<b>Usual</b> quiz clicks")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#features")).to_contain_text("<b>Usual</b> quiz clicks", timeout=30_000)
    assert get_description(api, dataset, "quiz__median") == "<b>Usual</b> quiz clicks"
