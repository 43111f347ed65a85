def test_page_shows_the_verdict_charts_and_audit(api, model_card, sign_in):
    page = sign_in(api)
    page.goto(f"{api.url}/models/{model_card['name']}")
    text = page.inner_text("main")
    assert model_card["verdict"] in text
    assert model_card["audit"]["summary"] in text
    widths = page.eval_on_selector_all(
        "img[src*='/charts/']", "all => all.map(i => i.naturalWidth)"
    )
    assert len(widths) == 3
    assert min(widths) > 0
