import json
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from functools import partial

import httpx
import pytest
from sqlalchemy import update

from tellwhy.core.clock import get_utc_now
from tellwhy.core.database.session import DatabaseSession
from tellwhy.integrations.orm import RegistrationLink
from tests.support.predictions.lti_platform import REGISTRATION_TOKEN, TOOL_CONFIGURATION

LINKS = "/v1/lti/registration-links"
open_url = partial(httpx.get, verify=False, timeout=60)


@pytest.fixture
def link(api):
    return api.post(LINKS, {"dataset": api.create_dataset()})


def list_platforms(api, issuer):
    return [row for row in api.get_items("/v1/lti/platforms") if row["issuer"] == issuer]


def test_a_link_registers_one_platform(api, link, create_platform):
    platform = create_platform()
    assert "Paste this URL" in open_url(link["url"]).text
    with ThreadPoolExecutor() as pool:
        responses = pool.map(open_url, [platform.build_initiation_url(link["url"])] * 3)
    assert sorted(response.status_code for response in responses) == [200, 404, 404]
    (client,) = platform.clients
    assert (client["scope"], client[TOOL_CONFIGURATION]["claims"]) == ("", ["iss", "sub"])
    (row,) = list_platforms(api, platform.url)
    assert (
        row.items()
        >= {
            "dataset": link["dataset"],
            "client_id": "client-1",
            "deployments": ["deployment-1"],
            "authorization_url": f"{platform.url}/authorize",
            "keyset_url": f"{platform.url}/keys",
            "whole_course_access": False,
        }.items()
    )
    assert link["id"] not in {row["id"] for row in api.get_items(LINKS)}


def test_an_unknown_revoked_or_expired_link_registers_nothing(server, api, link, create_platform):
    platform = create_platform()
    lifetime = datetime.fromisoformat(link["expires_at"]) - get_utc_now()
    assert timedelta(hours=23) < lifetime <= timedelta(hours=24)
    listing = server.run_cli("lti", "links", "--json").stdout
    assert link["id"] in listing
    assert link["url"].rpartition("/")[2] not in listing
    revoked = api.post(LINKS, {"dataset": link["dataset"]})
    server.run_cli("lti", "revoke", revoked["id"])
    with DatabaseSession(server.create_context()) as db:
        db.execute(
            update(RegistrationLink).filter_by(id=link["id"]).values(expires_at=get_utc_now())
        )
        db.commit()
    for url in (link["url"], revoked["url"], link["url"] + "x"):
        response = open_url(platform.build_initiation_url(url))
        assert (response.status_code, "expired or already used" in response.text) == (404, True)
    assert platform.clients == []


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"issuer": "https://moodle.example"}, "not under that URL"),
        ({"jwks_uri": "http://moodle.example/keys"}, "jwks_uri"),
        ({"authorization_endpoint": "javascript:alert(1)"}, "authorization_endpoint"),
        ({"registration_endpoint": None}, "registration_endpoint"),
        ({"padding": " " * 1_000_000}, "exceeds"),
    ],
)
def test_an_invalid_configuration_is_rejected_and_the_link_stays_usable(
    link, create_platform, changes, reason
):
    platform = create_platform()
    url = platform.build_initiation_url(link["url"])
    platform.configuration_changes = changes
    response = open_url(url)
    assert (response.status_code, reason in response.text, platform.clients) == (422, True, [])
    platform.configuration_changes = {}
    assert open_url(url).status_code == 200


def test_a_platform_error_is_shown_without_the_token(api, link, create_platform):
    platform = create_platform()
    platform.registration_error = f"<b>token_already_used {REGISTRATION_TOKEN}"
    page = open_url(platform.build_initiation_url(link["url"])).text
    assert "HTTP 400: &lt;b&gt;token_already_used" in page
    assert REGISTRATION_TOKEN not in page
    missing_url = platform.build_initiation_url(
        link["url"], openid_configuration=f"{platform.url}/x"
    )
    assert "configuration request with HTTP 404." in open_url(missing_url).text
    malformed_url = platform.build_initiation_url(link["url"], openid_configuration="configuration")
    assert "must be an https:// URL" in open_url(malformed_url).text
    assert list_platforms(api, platform.url) == []


def test_a_registration_never_replaces_another(api, link, create_platform):
    first, second = create_platform(), create_platform()
    statuses = [
        open_url(
            platform.build_initiation_url(api.post(LINKS, {"dataset": link["dataset"]})["url"])
        ).status_code
        for platform in (first, second, first)
    ]
    assert statuses == [200, 200, 409]
    assert len(list_platforms(api, first.url) + list_platforms(api, second.url)) == 2


@pytest.mark.parametrize(
    ("identify_by", "level"),
    [([], "anonymous"), (["email"], "email_only"), (["email", "sourcedid"], "public")],
)
def test_canvas_gets_a_placement_and_the_lowest_privacy_level(
    api, create_platform, identify_by, level
):
    platform = create_platform("canvas")
    link = api.post(LINKS, {"dataset": api.create_dataset(), "identify_by": identify_by})
    open_url(platform.build_initiation_url(link["url"])).raise_for_status()
    tool = platform.clients[0][TOOL_CONFIGURATION]
    assert tool["messages"][0]["placements"] == ["course_navigation"]
    assert tool["https://canvas.instructure.com/lti/privacy_level"] == level


def test_the_first_valid_launch_sets_a_missing_deployment(server, api, school, create_platform):
    platform = create_platform("canvas")
    link = api.post(LINKS, {"dataset": school.dataset, "whole_course_access": True})
    open_url(platform.build_initiation_url(link["url"])).raise_for_status()
    name = list_platforms(api, platform.url)[0]["name"]
    server.run_cli("lti", "update", name, "--context", "context-1=SYN-3")

    def get_launch_status(deployment, **claims):
        return platform.launch_tool(
            "t", "Instructor", deployment_id=deployment, **claims
        ).status_code

    assert get_launch_status("other", aud="client-2") == 401
    assert get_launch_status("other", context={"id": "unknown"}) == 404
    assert get_launch_status("first") == 200
    assert get_launch_status("other") == 401
    server.run_cli("lti", "update", name, "--deployment", "other")
    assert (get_launch_status("first"), get_launch_status("other")) == (200, 200)


def test_the_command_still_registers_from_a_file(server, api, create_platform, tmp_path):
    platform, file = create_platform(), tmp_path / "platform.json"
    file.write_text(json.dumps(platform.build_registration(dataset=api.create_dataset())))
    assert server.run_cli("lti", "register", "manual", file, "--hours", 1, check=False).returncode
    server.run_cli("lti", "register", "manual", file)
    assert [row["name"] for row in list_platforms(api, platform.url)] == ["manual"]
