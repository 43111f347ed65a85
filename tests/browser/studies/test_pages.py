import pytest
from playwright.sync_api import expect

from tests.support.studies.helpers import (
    SMALL_DESIGN,
    create_open_study,
    create_study,
    finish_session,
    join_study,
    list_decisions,
    list_participants,
)

TITLE = "<script>alert(1)</script>"
COMPLETION_URL = "https://example.org/done?cc=DONE1"


@pytest.fixture(scope="module")
def study(api, study_dataset):
    """The name and join code of an open trust study with two tasks."""
    settings = {"title": TITLE, "completion_code": "DONE1", "completion_url": COMPLETION_URL}
    return create_open_study(api, datasets=[study_dataset], **SMALL_DESIGN, tasks=2, **settings)


def answer_by_keyboard(page):
    step = page.locator("form.step").get_attribute("data-step")
    for _ in range(page.locator("fieldset").count()):
        page.keyboard.press("Tab")
        page.keyboard.press("Space")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    return step


def wait_for_next_step(page, step):
    page.wait_for_selector(f"form.step:not([data-step='{step}'])")


@pytest.mark.parametrize("width", [360, 1280])
def test_participant_completes_and_withdraws_by_keyboard(api, study, page, width):
    name, _ = study
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(api.get(f"/v1/studies/{name}")["link"] + f"?PROLIFIC_PID=abc{width}")
    expect(page.locator("h1")).to_have_text(TITLE)

    for number in range(11):
        if number == 5:
            page.reload()
            expect(page.locator("form.step")).to_have_attribute("data-step", "5")
        page.context.set_offline(number == 6)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        if number in (4, 6):  # the level's new panel must be in the viewport
            added = page.locator(".advice" if number == 4 else ".contributions h2")
            expect(added).to_be_in_viewport()
        step = answer_by_keyboard(page)
        if number == 6:
            expect(page.get_by_role("status")).to_contain_text("connection was lost")
            page.context.set_offline(False)
        wait_for_next_step(page, step)
    expect(page.locator("#completion-code")).to_have_text("DONE1")
    expect(page.get_by_role("link")).to_have_attribute("href", COMPLETION_URL)
    label = list_participants(api, name)[-1]["participant"]
    assert len(list_decisions(api, name, participant=label)) == 6

    page.get_by_text("Withdraw and erase my answers").click()
    page.get_by_text("Leave and erase").click()
    expect(page.locator("h1")).to_have_text("You have left the study")
    assert list_decisions(api, name, participant=label) == []


def test_researcher_previews_a_stimulus(api, study, sign_in):
    finish_session(join_study(api, *study))
    page = sign_in(api)
    page.set_viewport_size({"width": 360, "height": 800})
    page.goto(f"{api.url}/studies/{study[0]}")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.get_by_role("link", name="t001").click()
    expect(page.locator("form.step")).to_have_count(4)
    expect(page.locator(".contributions li")).to_have_count(5)
    page.goto(f"{api.url}/studies/{study[0]}/preview")
    expect(page.locator("form.step")).to_have_count(4)


def test_researcher_pilots_opens_and_closes_a_study(api, sign_in):
    name = create_study(api, tasks=1)
    page, url = sign_in(api), f"{api.url}/studies/{name}"
    page.goto(url)
    page.get_by_role("button", name="Take it as a pilot").click()
    expect(page.locator("form.step")).to_have_attribute("data-step", "0")
    assert [row["pilot"] for row in list_participants(api, name)] == [True]

    page.goto(url)
    page.once("dialog", lambda warning: warning.dismiss())
    page.get_by_role("button", name="Open").click()
    assert api.get(f"/v1/studies/{name}")["state"] == "draft"
    page.on("dialog", lambda warning: warning.accept())
    page.get_by_role("button", name="Open").click()
    expect(page.get_by_text("Frozen with SHA-256")).to_be_visible()
    expect(page.get_by_role("link", name=api.get(f"/v1/studies/{name}")["link"])).to_be_visible()

    page.get_by_role("button", name="Close").click()
    expect(page.get_by_text("closed", exact=True)).to_be_visible()
    expect(page.locator("[data-post]")).to_have_count(0)
