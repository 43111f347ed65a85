import time

import httpx
import jwt
import pytest

from tests.support.predictions.lti_platform import ROLE, USER, generate_key
from tests.support.predictions.school import STUDENT

pytestmark = pytest.mark.usefixtures("register_lti_platform")


@pytest.fixture
def tool_client(api):
    with httpx.Client(base_url=api.url, verify=False) as client:
        yield client


@pytest.fixture
def build_launch_form(tool_client, lti_platform):
    """Return a function that logs in, and builds the form that the platform would post."""

    def build_form(user=USER, **changes):
        redirect = tool_client.get("/lti/login", params=lti_platform.build_login(user)).headers[
            "location"
        ]
        return lti_platform.authorize(redirect, **changes)

    return build_form


def test_a_token_from_two_seconds_ahead_works_but_only_once(tool_client, build_launch_form):
    form = build_launch_form(iat=int(time.time()) + 2)
    assert tool_client.post("/lti/launch", data=form).status_code == 200
    replay = tool_client.post("/lti/launch", data=form)
    assert (replay.status_code, "used already" in replay.text) == (401, True)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"exp": 1_000_000}, "expired"),
        ({"exp": None}, "exp"),
        ({"iat": 2**33}, "not yet valid"),
        ({"key": generate_key()}, "Signature verification failed"),
        ({"iss": "https://other.example"}, "issuer"),
        ({"aud": "client-2"}, "udience"),
        ({"aud": ["client-1", "client-2"], "azp": "client-1"}, "another tool"),
        ({"azp": "client-2"}, "another tool"),
        ({"nonce": "made up"}, "another login"),
        ({"deployment_id": "deployment-2"}, "not registered"),
        ({"version": "1.1"}, "version"),
        ({"message_type": "LtiDeepLinkingRequest"}, "message_type"),
        ({"resource_link": {}}, "resource_link"),
        ({"roles": None}, "roles"),
        ({"sub": None}, "sub"),
    ],
)
def test_a_token_that_violates_the_specification_is_rejected(
    tool_client, build_launch_form, changes, reason
):
    response = tool_client.post("/lti/launch", data=build_launch_form(**changes))
    assert (response.status_code, reason in response.text) == (401, True)


def test_an_unsigned_token_or_another_browser_is_rejected(tool_client, build_launch_form):
    form = build_launch_form()
    claims = jwt.decode(form["id_token"], options={"verify_signature": False})
    unsigned = jwt.encode(claims, None, "none", headers={"kid": "key-1"})
    assert tool_client.post("/lti/launch", data=form | {"id_token": unsigned}).status_code == 401
    assert tool_client.post("/lti/launch", data=form | {"state": "x"}).status_code == 401
    tool_client.cookies.clear()
    assert "did not begin in this browser" in tool_client.post("/lti/launch", data=form).text


def test_the_platforms_error_is_shown_once_the_state_is_verified(tool_client, build_launch_form):
    form = {"state": build_launch_form()["state"], "error": "invalid_request"}
    response = tool_client.post(
        "/lti/launch", data=form | {"error_description": "<b>Invalid prompt"}
    )
    assert response.status_code == 401
    assert "invalid_request: &lt;b&gt;Invalid prompt" in response.text
    assert "tellwhy lti list" in response.text
    assert "Sign in" in tool_client.post("/lti/launch", data=form | {"error": "access_denied"}).text
    assert "no id_token" in tool_client.post("/lti/launch", data={"state": form["state"]}).text
    assert "invalid_request" not in tool_client.post("/lti/launch", data=form | {"state": "x"}).text


def test_only_roles_in_the_course_open_its_list(tool_client, build_launch_form):
    def launch_with_roles(*roles):
        return tool_client.post(
            "/lti/launch", data=build_launch_form(roles=[ROLE + role for role in roles])
        )

    assert launch_with_roles("institution/person#Instructor").status_code == 403
    assert (
        "Your outlook"
        in launch_with_roles("institution/person#Instructor", "membership#Learner").text
    )
    unknown = build_launch_form("teacher", context={"id": "context-2", "label": "SYN-3"})
    assert tool_client.post("/lti/launch", data=unknown).status_code == 404


def test_a_student_launch_requires_sharing(school, tool_client, build_launch_form):
    school.set_sharing(students=False)
    assert tool_client.post("/lti/launch", data=build_launch_form()).status_code == 403
    assert tool_client.post("/lti/launch", data=build_launch_form("teacher")).status_code == 200


def test_an_email_identifies_only_if_trusted_and_a_name_never_does(
    tool_client, build_launch_form, register_lti_platform
):
    def get_launch_status(**claims):
        return tool_client.post(
            "/lti/launch", data=build_launch_form("user-2", **claims)
        ).status_code

    assert get_launch_status(email=f"{STUDENT}@example.org") == 404
    register_lti_platform(identify_by=["email"])
    assert get_launch_status(email=f"{STUDENT}@example.org") == 200
    assert get_launch_status(name="Synthetic student 161") == 404


def test_registration_is_checked(api, tool_client, lti_platform, register_lti_platform):
    assert register_lti_platform(keyset_url="http://lms.example/keys").status_code == 422
    duplicate = lti_platform.build_registration(
        dataset=api.get(lti_platform.registration_url)["dataset"]
    )
    assert api.http.put("/v1/lti/platforms/duplicate", json=duplicate).status_code == 409
    unknown_login = lti_platform.build_login(USER) | {"iss": "https://other.example"}
    assert tool_client.post("/lti/login", data=unknown_login).status_code == 404
    assert (
        jwt.PyJWKSet.from_dict(tool_client.get("/lti/keys").json()).keys[0].algorithm_name
        == "RS256"
    )
