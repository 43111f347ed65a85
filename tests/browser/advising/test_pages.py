from playwright.sync_api import expect

from tests.support.advising.college import ENDED, RUNNING, UNSAFE_NAME

expect.set_options(timeout=30_000)  # as long as Playwright waits for a click


def test_from_sign_in_to_caseload_story_overrule_and_field_metrics(college, sign_in):
    advisor, _ = college.create_advisor()
    page = sign_in(advisor)
    expect(page.get_by_role("heading", name="Caseload")).to_be_visible()
    risks = page.locator(".risk b").all_inner_texts()[:20]
    assert len(risks) == 20
    assert risks == sorted(risks, key=lambda risk: -int(risk[:-1]))

    page.get_by_role("region", name="Your view first").get_by_role("link").first.click()
    story = page.get_by_role("region", name="Story")
    expect(story).to_contain_text("their record runs to week")
    expect(page.get_by_role("heading", name="Timeline by week")).to_be_visible()
    expect(page.locator("main")).not_to_contain_text("not passing")
    page.get_by_label("Will not pass").check()
    page.get_by_role("button", name="Save, and show the estimate").click()
    expect(story).to_contain_text(f"chance of not passing {RUNNING}")
    page.wait_for_load_state()
    assert all(page.locator("main img").evaluate_all("all => all.map(img => img.naturalWidth)"))

    page.get_by_label("Overrule").check()
    page.get_by_label("Note", exact=True).fill("<i>Spoke to their tutor</i>")
    page.get_by_role("button", name="Record decision").click()
    expect(page.get_by_role("region", name="Your notes")).to_contain_text("<i>Spoke to their tutor")
    (decision,) = advisor.get_items(f"{college.path}/decisions")
    assert (decision["decision"], decision["initial"]) == ("overrule", "fail")

    failed = college.tables["enrolments"].filter(course=ENDED, outcome="fail")["student"]
    true_positive = next(
        p for p in college.list_predictions(ENDED) if p["at_risk"] and p["student"] in failed
    )
    page.goto(f"{advisor.url}/datasets/{college.name}/students/{true_positive['student']}")
    page.get_by_label("Overrule").check()
    page.get_by_role("button", name="Record decision").click()
    expect(page.get_by_role("region", name="Your notes")).to_contain_text("Overruled")
    page.get_by_role("link", name="Reliance").click()
    expect(page.locator(".tiles div", has_text="Under-reliance")).to_contain_text("100%")
    expect(page.locator(".tiles div", has_text="Under-reliance")).to_contain_text("1 of 1")
    expect(page.get_by_role("row", name=RUNNING).get_by_role("cell").nth(1)).to_have_text("1")


def fits_viewport(page):
    page.wait_for_load_state()  # until its styles arrive, any page is too wide
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_search_and_the_cluster_explorer_on_a_phone(college, sign_in):
    page = sign_in(college.api)
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(f"{college.api.url}/datasets/{college.name}/caseload")
    page.get_by_role("searchbox").fill("zoe")
    page.keyboard.press("Enter")
    expect(page.get_by_role("rowheader").get_by_role("link")).to_have_text([UNSAFE_NAME])
    assert fits_viewport(page)

    page.get_by_role("link", name="Clusters").click()
    page.get_by_label("Number of clusters", exact=True).fill("3")
    page.get_by_label("Success is measured by").select_option("gpa")
    page.get_by_role("button", name="Find clusters").click()
    expect(page.locator(".cluster")).to_contain_text(["had a mean GPA per term above 2"] * 3)
    assert fits_viewport(page)
    page.get_by_role("rowheader").get_by_role("link").first.click()
    expect(page.get_by_role("region", name="Story")).to_contain_text("started in")
    story, notes = (page.get_by_role("region", name=name) for name in ("Story", "Your notes"))
    assert story.bounding_box()["y"] < notes.bounding_box()["y"]
    assert fits_viewport(page)
