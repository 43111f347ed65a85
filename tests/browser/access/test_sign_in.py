def test_a_link_signs_in_once_and_sign_out_ends_the_session(api, page):
    link = api.post("/v1/sign-in-links")["link"]
    page.goto(link)
    page.get_by_role("button", name="Sign out").click()
    page.wait_for_url("**/sign-in")
    assert page.request.get(f"{api.url}/v1/me").status == 401
    page.goto("about:blank")
    page.goto(link)
    assert "works once" in page.get_by_role("alert").inner_text()


def test_a_post_with_only_a_cookie_is_unauthorized(api, sign_in):
    request = sign_in(api).request
    assert request.get(f"{api.url}/v1/me").status == 200
    assert request.post(f"{api.url}/v1/datasets", data={"name": "forged"}).status == 401


def test_sign_in_redirects_to_the_requested_page(api, page):
    requested_url = f"{api.url}/datasets/{api.create_dataset()}/predictions?course=a%2Fb"
    page.goto(requested_url)
    page.fill("[name=key]", api.key)
    page.keyboard.press("Enter")
    page.wait_for_url(lambda url: "/sign-in" not in url)
    assert page.url == requested_url
