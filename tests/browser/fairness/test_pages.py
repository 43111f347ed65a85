def test_model_card_links_to_pair_audit_and_comparison(api, sign_in, certified_model):
    page = sign_in(api)
    page.goto(f"{api.url}/models/{certified_model}")
    assert "With 95% confidence" in page.inner_text("#fairness")
    for index, name in enumerate(("gender", "preparedness")):
        page.locator("select[name=attribute]").nth(index).select_option(name)
    page.get_by_role("button", name="Audit this pair").click()
    page.get_by_role("rowheader", name="F × low").wait_for()
    page.get_by_role("link", name="Audit every attribute").click()
    page.locator("select[name=group]").select_option(label="preparedness low")
    page.get_by_role("button", name="Compare").click()
    page.wait_for_url("**/analyses/*")
    assert page.locator("figure img").count() == 3
