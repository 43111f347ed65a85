"""A mock LTI 1.3 platform on loopback, which validates the tool's requests."""

import json
import threading
import time
from functools import cache
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import httpx
import jwt
from cryptography.hazmat.primitives.asymmetric import rsa
from jwt.algorithms import RSAAlgorithm

CLAIM_PREFIX = "https://purl.imsglobal.org/spec/lti/claim/"
ROLE = "http://purl.imsglobal.org/vocab/lis/v2/"
PLATFORM_CONFIGURATION = "https://purl.imsglobal.org/spec/lti-platform-configuration"
TOOL_CONFIGURATION = "https://purl.imsglobal.org/spec/lti-tool-configuration"
REGISTRATION_TOKEN, API_TOKEN = "registration-token", "api-token"
USER = "user-1"
REQUIRED_PARAMS = {
    "scope": "openid",
    "response_type": "id_token",
    "response_mode": "form_post",
    "prompt": "none",
    "client_id": "client-1",
    "lti_message_hint": "link 1",
}


def generate_key():
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


get_shared_key = cache(generate_key)


class MockPlatform(ThreadingHTTPServer):
    """Its host is `localhost` and the tool's is `127.0.0.1`, so a browser sees two sites."""

    def __init__(self, tool_url, product="moodle"):
        super().__init__(("127.0.0.1", 0), PlatformHandler)
        self.tool_url, self.key = tool_url, get_shared_key()
        self.product, self.clients = product, []
        self.configuration_changes, self.registration_error = {}, None
        self.rest_ids = {}  # Canvas's API: from a path with an LTI id to the REST id
        self.url = f"http://localhost:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def build_initiation_url(self, link, **changes):
        params = {
            "openid_configuration": f"{self.url}/configuration",
            "registration_token": REGISTRATION_TOKEN,
        }
        return f"{link}?{urlencode(params | changes)}"

    def build_configuration(self):
        return {
            "issuer": self.url,
            "authorization_endpoint": f"{self.url}/authorize",
            "registration_endpoint": f"{self.url}/registrations",
            "jwks_uri": f"{self.url}/keys",
            PLATFORM_CONFIGURATION: {"product_family_code": self.product},
        } | self.configuration_changes

    def register_client(self, metadata):
        """Apply the checks of Moodle and Canvas. Only Moodle responds with a deployment id."""
        tool = metadata[TOOL_CONFIGURATION]
        assert metadata["application_type"] == "web"
        assert metadata["token_endpoint_auth_method"] == "private_key_jwt"
        assert set(metadata["grant_types"]) == {"client_credentials", "implicit"}
        assert metadata["response_types"] == ["id_token"]
        assert metadata["client_name"]
        assert metadata["initiate_login_uri"] == f"{self.tool_url}/lti/login"
        assert metadata["jwks_uri"] == f"{self.tool_url}/lti/keys"
        assert metadata["redirect_uris"] == [tool["target_link_uri"]]
        assert tool["domain"] == urlsplit(tool["target_link_uri"]).netloc
        self.clients.append(metadata)
        deployment = {"deployment_id": "deployment-1"} if self.product == "moodle" else {}
        return metadata | {"client_id": "client-1", TOOL_CONFIGURATION: tool | deployment}

    def launch_tool(self, user, role="Learner", **changes):
        """Run a login and a launch with a new cookie jar, and return the tool's response."""
        with httpx.Client(base_url=self.tool_url, verify=False) as client:
            redirect = client.get("/lti/login", params=self.build_login(user)).headers["location"]
            form = self.authorize(redirect, roles=[f"{ROLE}membership#{role}"], **changes)
            return client.post("/lti/launch", data=form)

    def build_registration(self, **overrides):
        return {
            "issuer": self.url,
            "client_id": "client-1",
            "deployments": ["deployment-1"],
            "authorization_url": f"{self.url}/authorize?tenant=1",
            "keyset_url": f"{self.url}/keys",
            **overrides,
        }

    def build_login(self, user):
        hints = {"login_hint": user, "lti_message_hint": "link 1", "canvas_region": "ignored"}
        return {"iss": self.url, "target_link_uri": f"{self.tool_url}/lti/launch", **hints}

    def authorize(self, url, key=None, **changes):
        """Return the response form for the authentication request `url`. None omits a claim."""
        params = dict(parse_qsl(urlsplit(url).query))
        assert (
            params.items()
            >= (REQUIRED_PARAMS | {"redirect_uri": f"{self.tool_url}/lti/launch"}).items()
        )
        user = params["login_hint"]
        claims = {
            "iss": self.url,
            "aud": "client-1",
            "sub": user,
            "iat": int(time.time()),
            "exp": int(time.time()) + 60,
            "nonce": params["nonce"],
            CLAIM_PREFIX + "message_type": "LtiResourceLinkRequest",
            CLAIM_PREFIX + "version": "1.3.0",
            CLAIM_PREFIX + "deployment_id": "deployment-1",
            CLAIM_PREFIX + "target_link_uri": params["redirect_uri"],
            CLAIM_PREFIX + "resource_link": {"id": "link-1"},
            CLAIM_PREFIX + "context": {"id": "context-1"},
            CLAIM_PREFIX + "roles": [
                f"{ROLE}membership#{'Instructor' if user == 'teacher' else 'Learner'}"
            ],
        }
        for name, value in changes.items():
            claims[CLAIM_PREFIX + name if CLAIM_PREFIX + name in claims else name] = value
        claims = {name: value for name, value in claims.items() if value is not None}
        token = jwt.encode(
            claims, jwt.Key.load(key or self.key, "RS256"), "RS256", headers={"kid": "key-1"}
        )
        return {"id_token": token, "state": params["state"]}


class PlatformHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        platform, (_, page, user) = self.server, f"{self.path}/".split("/")[:3]
        if page == "configuration":
            if platform.product == "canvas" and not self.has_token(REGISTRATION_TOKEN):
                return self.send_error(401)
            return self.send_text(200, json.dumps(platform.build_configuration()))
        if page == "api":
            rest_id = platform.rest_ids.get(self.path.removeprefix("/api/v1/"))
            status = 401 if not self.has_token(API_TOKEN) else 200 if rest_id else 404
            return self.send_text(status, json.dumps({"id": rest_id}))
        if page == "register":
            url = escape(platform.build_initiation_url(unquote(user)))
            body = f'<iframe src="{url}" style="width: 100%; height: 95vh"></iframe>'
            body += "<script>onmessage = event => document.title = event.data.subject</script>"
        elif page == "keys":
            key = RSAAlgorithm.to_jwk(platform.key.public_key(), as_dict=True)
            body = json.dumps({"keys": [key | {"kid": "key-1", "use": "sig"}]})
        elif page == "course":
            frame = '<iframe name="tool" style="width: 100%; height: 95vh"></iframe>'
            body = frame + render_form(
                f"{platform.tool_url}/lti/login", platform.build_login(user), "tool"
            )
        elif page.startswith("authorize"):
            body = render_form(
                f"{platform.tool_url}/lti/launch", platform.authorize(self.path), "_self"
            )
        else:
            return self.send_error(404)
        return self.send_text(200, body)

    def do_POST(self):
        metadata = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path != "/registrations" or not self.has_token(REGISTRATION_TOKEN):
            return self.send_text(401, "missing_registration_token")
        if self.server.registration_error:
            return self.send_text(400, self.server.registration_error)
        return self.send_text(200, json.dumps(self.server.register_client(metadata)))

    def has_token(self, token):
        return self.headers["Authorization"] == f"Bearer {token}"

    def send_text(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json" if body[0] == "{" else "text/html")
        self.end_headers()
        return self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


def render_form(action, fields, target):
    inputs = "".join(
        f'<input type="hidden" name="{n}" value="{escape(v)}">' for n, v in fields.items()
    )
    submit = "<script>document.forms[0].submit()</script>"
    return f'<form method="post" action="{action}" target="{target}">{inputs}</form>{submit}'
