import re

from playwright.sync_api import expect

from tests.support.predictions.school import STUDENT


def test_a_link_opens_a_students_own_outlook_until_it_is_revoked(server, sharing_school, page):
    prediction = sharing_school.api.get(sharing_school.build_lookup_url("SYN-3", STUDENT))
    page.goto(server.run_cli("outlook", sharing_school.dataset, STUDENT).stdout.strip())
    main = page.locator("main")
    for _ in ("opened", "reloaded"):
        expect(main.locator("h1")).to_have_text(
            ["Your outlook in SYN-3", "Your outlook in SYN-4"], timeout=60_000
        )
        assert prediction["reasons"][0]["fact"] in main.inner_text()
        assert f"{1 - prediction['risk']:.0%}" in main.inner_text()
        assert "#" not in page.url and not re.search(r"s0\d{3}", main.inner_text())
        page.reload()

    sharing_school.set_sharing(students=False)
    page.reload()
    expect(main).to_contain_text("does not show predictions to students")
    page.goto(f"{sharing_school.api.url}/outlook#tw_made-up")
    expect(main).to_contain_text("This link has run out")


def test_staff_can_click_from_a_dataset_to_an_explanation(school, sign_in):
    top = school.list_published(course="SYN-3", with_reasons=True, voice="they")[0]
    page = sign_in(school.api.with_role("advisor", school.dataset, courses=["SYN-3"]))
    page.goto(f"{school.api.url}/datasets/{school.dataset}/predictions")
    page.get_by_role("link", name="SYN-3").click()
    page.locator("summary").first.click()
    page.get_by_role("link", name="The whole explanation").first.click()
    page.wait_for_url(f"**/predictions/{top['id']}")
    assert top["reasons"][0]["text"] in page.inner_text("main")
    assert page.locator("figure img").evaluate("image => image.naturalWidth") > 0
