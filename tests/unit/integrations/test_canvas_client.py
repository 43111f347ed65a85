import logging

import pytest

from tellwhy.integrations.connectors.canvas import client
from tellwhy.integrations.connectors.canvas.resources import Course, StudentActivity
from tellwhy.integrations.connectors.source import SourceError
from tests.support.integrations.canvas_site import TOKEN, run_canvas_site


@pytest.fixture
def delays(monkeypatch):
    recorded = []
    monkeypatch.setattr(
        client, "_wait_seconds", lambda seconds: seconds > 0 and recorded.append(seconds)
    )
    return recorded


def list_course_ids(url, token=TOKEN):
    with client.open_client(url, token) as canvas:
        return [course.id for course in canvas.list_items(Course, "accounts/self/courses")]


def test_every_page_is_read_despite_transient_failures(canvas_site, delays):
    for id in range(1, 8):
        canvas_site.add_course(id)
    responses = [
        None,
        (403, {}, "403 Forbidden (Rate Limit Exceeded)"),
        (429, {"Retry-After": "7"}, ""),
        (502, {}, "Bad Gateway"),
        (None, {}, ""),
    ]
    canvas_site.intercept = lambda path: responses.pop(0) if responses else None
    assert list_course_ids(canvas_site.url) == list("1234567")
    assert delays == [1, 7, 4, 8]


def test_a_low_quota_delays_the_next_request(canvas_site, delays):
    canvas_site.intercept = lambda path: (200, {"X-Rate-Limit-Remaining": "150.0"}, [])
    list_course_ids(canvas_site.url)
    assert delays == [5]


def test_the_token_never_reaches_another_origin(canvas_site):
    with run_canvas_site() as other_site:
        target = f"{other_site.url}/api/v1/accounts/self/courses"
        links = target, target.removeprefix("http:"), canvas_site.url.replace("http:", "https:")
        responses = [(200, {"Link": f'<{link}>; rel="next"'}, []) for link in links]
        for response in [*responses, (302, {"Location": target}, "")]:
            canvas_site.intercept = lambda path, response=response: response
            with pytest.raises(SourceError, match="the site's own address"):
                list_course_ids(canvas_site.url)
        assert other_site.requests == []


@pytest.mark.parametrize(
    ("response", "message"),
    [
        ((503, {}, ""), "failed 6 times, last with status 503"),
        ((200, {}, "<html>"), "not in Canvas's format"),
        ((200, {}, [{"id": "../1", "workflow_state": "available"}]), "not in Canvas's format"),
        ((200, {"Link": '</api/v1/page>; rel="next"'}, []), "repeats a page"),
        ((401, {}, {"status": "unauthorized"}), "Check the permissions"),
        ((401, {"WWW-Authenticate": "Bearer"}, ""), "invalid or expired"),
    ],
)
def test_a_failure_names_its_cause(canvas_site, delays, response, message):
    canvas_site.intercept = lambda path: response
    with pytest.raises(SourceError, match=message) as error:
        list_course_ids(canvas_site.url)
    assert TOKEN not in str(error.value)


def test_errors_and_logs_name_no_student(canvas_site, caplog):
    caplog.set_level(logging.INFO)
    with client.open_client(canvas_site.url, TOKEN) as canvas, pytest.raises(SourceError) as error:
        canvas.get_object(StudentActivity, "courses/1/analytics/users/4711/activity")
    assert "4711" not in str(error.value) + caplog.text


@pytest.mark.parametrize(
    "url",
    [
        "http://canvas.invalid",
        "canvas.invalid",
        "https://a:b@canvas.invalid",
        "https://c.invalid/x",
    ],
)
def test_an_unsafe_url_is_rejected_before_any_request(url):
    with pytest.raises(SourceError, match="HTTPS address"), client.open_client(url, TOKEN):
        pytest.fail("the client was opened")
