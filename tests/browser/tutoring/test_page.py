from playwright.sync_api import expect

from tests.support.tutoring.applet import HASTY, build_actions, post_actions

SCRIPT = "<script>throw 1</script>"


def test_page_escapes_questions_and_saves_hint_edits(api, tutor, editable_tutor, sign_in):
    hint = post_actions(api, editable_tutor, "a", build_actions((HASTY, 50)))[10]["id"]
    api.post(f"/v1/hints/{hint}/requests", {"kind": "other", "question": SCRIPT})
    page = sign_in(api.with_role("researcher", tutor.dataset))
    page.goto(f"{api.url}/tutors/{editable_tutor}")
    expect(page.get_by_text(SCRIPT)).to_be_visible()
    assert (
        page.eval_on_selector_all("figure img", "all => all.map(i => i.naturalWidth > 0)")
        == [True] * 4
    )

    form = page.get_by_role("form", name="Hint h1")
    form.get_by_label("Level 1").fill(SCRIPT)
    form.get_by_label("Elements to highlight").fill("#a\n #b\n")
    form.get_by_label("Give this hint").uncheck()
    form.get_by_role("button", name="Save").click()
    expect(form.get_by_role("status")).to_have_text("Saved")
    saved = api.get_items(f"/v1/tutors/{editable_tutor}/hints")[0]
    assert (saved["level_1"], saved["highlight"], saved["enabled"]) == (SCRIPT, ["#a", "#b"], False)
