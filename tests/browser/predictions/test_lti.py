import json
import re
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.support import processes
from tests.support.predictions.lti_platform import USER
from tests.support.predictions.school import STUDENT

pytestmark = pytest.mark.usefixtures("register_lti_platform")


def test_a_student_sees_their_own_outlook_in_a_frame(school, lti_platform, page):
    prediction = school.api.get(school.build_lookup_url("SYN-3", STUDENT))
    page.goto(f"{lti_platform.url}/course/{USER}")
    main = page.frame_locator("iframe").locator("main")
    expect(main).to_contain_text("Your outlook in SYN-3", timeout=60_000)
    expect(main).to_contain_text(prediction["reasons"][0]["fact"])
    expect(main).to_contain_text(f"{1 - prediction['risk']:.0%}")
    assert not re.search(r"s0\d{3}|Synthetic student|at risk|fail", main.inner_html())


def test_a_teacher_sees_the_list_of_that_course(school, lti_platform, page):
    page.goto(f"{lti_platform.url}/course/teacher")
    rows = page.frame_locator("iframe").locator("summary")
    expected = school.list_published(course="SYN-3")
    expect(rows).to_have_count(len(expected), timeout=60_000)
    expect(rows.first).to_contain_text(f"Synthetic student {int(expected[0]['student'][1:])}")


def test_a_frame_without_cookies_offers_a_new_window(lti_platform, browser, tmp_path):
    # Chromium keeps partitioned cookies by default, so this profile blocks all within the platform.
    blocked = {"cookies": {"*,localhost": {"setting": 2}}}
    (tmp_path / "Default").mkdir()
    preferences = {"profile": {"content_settings": {"exceptions": blocked}}}
    (tmp_path / "Default/Preferences").write_text(json.dumps(preferences))
    launch = browser.browser_type.launch_persistent_context
    with launch(tmp_path, executable_path=processes.find_program("chromium")) as context:
        page = context.pages[0]
        page.goto(f"{lti_platform.url}/course/{USER}")
        with context.expect_page() as opened:
            page.frame_locator("iframe").get_by_role("link", name="Open in a new window").click()
        expect(opened.value.locator("h1")).to_have_text("Your outlook in SYN-3", timeout=60_000)


def test_dynamic_registration_closes_its_dialog_and_enables_launches(
    server, school, create_platform, page
):
    platform = create_platform("canvas")
    command = server.run_cli("lti", "register", school.dataset, "--whole-course-access")
    page.goto(f"{platform.url}/register/{quote(command.stdout.strip(), safe='')}")
    frame = page.frame_locator("iframe")
    expect(frame.locator("h1")).to_have_text("tellwhy is registered", timeout=60_000)
    expect(page).to_have_title("org.imsglobal.lti.close")
    name = frame.locator("strong").inner_text()
    server.run_cli("lti", "update", name, "--context", "context-1=SYN-3")
    page.goto(f"{platform.url}/course/teacher")
    expect(frame.locator("h1")).to_have_text("SYN-3", timeout=60_000)
