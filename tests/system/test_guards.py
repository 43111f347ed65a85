"""Authorisation of every route in the OpenAPI document, for every role."""

import json
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.support import sample_installation
from tests.support.sample_installation import COURSE, SCRIPT, STUDENT
from tests.support.server import run_server
from tests.support.studies import helpers

STAFF = "researcher integration advisor"
ALL_ROLES = f"{STAFF} student"
ADVISOR_ACTIONS = "(contacts|decisions|judgements)"
DATASET = "/v1/datasets/{dataset}"
# The roles besides admin that may call each route, from the documented table. The first match
# applies, and a route without a match is admin-only.
ROLES = {
    r"GET /health/.*|POST /v1/studies/{study}/participants": "anyone",
    r"GET /v1/stimuli/next|POST /v1/decisions|DELETE /v1/participation": "participant",
    r"GET /v1/me": ALL_ROLES,
    r"\w+ /v1/(jobs.*|sign-in-links)": STAFF,
    r"POST /v1/tokens|POST .*/learners/{student}/actions": "integration",
    rf"POST /v1/datasets|DELETE {DATASET}(/students/{{student}})?|PUT {DATASET}/sharing": "",
    rf"GET {DATASET}/students/{{student}}/export": "",
    rf"(PUT|DELETE) {DATASET}/connectors/{{connector}}": "",
    rf"GET (/v1/predictions/.*|.*/(prediction|history)|{DATASET}/predictions)": ALL_ROLES,
    rf"GET ({DATASET}/(scorings|sharing|students/.*/(story|timeline.*))|/v1/scorings/.*)": STAFF,
    rf"GET {DATASET}/(caseload|clusters.*|timeline-features)": "researcher advisor",
    rf"GET ({DATASET}/{ADVISOR_ACTIONS}|/v1/analytics/datasets/.*)": "researcher advisor",
    rf"(POST|DELETE) /v1/(datasets|predictions)/.*/{ADVISOR_ACTIONS}.*": "advisor",
    rf"POST {DATASET}/(events|tables/.*)|GET {DATASET}/courses": "researcher integration",
    rf"\w+ {DATASET}/xapi/.*": "researcher integration",
    rf"POST {DATASET}/caliper": "researcher integration",
    r"GET (/v1/hints/.*|.*/learners/{student}/hints)": "researcher integration student",
    r"POST /v1/hints/{id}/requests|PUT .*/questionnaire": "integration student",
    r"\w+ /v1/(datasets|models|scorings|studies|analytics|analyses|tutors)\b.*": "researcher",
}


class Route:
    def __init__(self, installation, document, template, method):
        self.installation, self.template, self.method = installation, template, method.upper()
        self.name, self.operation = f"{self.method} {template}", document["paths"][template][method]
        self.schemas = document["components"]["schemas"]
        matches = (roles for pattern, roles in ROLES.items() if re.fullmatch(pattern, self.name))
        self.roles = set(next(matches, "").split())
        if not self.roles & {"anyone", "participant"}:
            self.roles.add("admin")

    def send_request(self, client, use_real_ids=True):
        """Send a request with existing ids, or else with ids that match no resource."""
        url, query = self.template, {}
        for parameter in self.operation.get("parameters", ()):
            name = parameter["name"]
            if parameter["in"] == "path":
                value = self._get_parameter_value(parameter) if use_real_ids else "0"
                url = url.replace(f"{{{name}}}", quote(str(value), safe=""))
            elif parameter.get("required"):
                query[name] = self._get_parameter_value(parameter)
        content = self.operation.get("requestBody", {}).get("content", {})
        body = {}
        if "application/json" in content:
            body = {"json": self._build_example(content["application/json"]) if use_real_ids else 0}
        elif content:
            body = {"files": [(field, ("a.csv", "a\n1")) for field in ("file", "files")]}
        headers = {"X-Experience-API-Version": "1.0.3"}
        return client.http.request(self.method, url, params=query, headers=headers, **body)

    def _resolve_schema(self, schema):
        schema = schema.get("anyOf", [schema])[0]
        return self.schemas[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema

    def _build_example(self, body):
        examples = self._resolve_schema(body["schema"]).get("examples") or [{}]
        overrides = {
            "dataset": self.installation.dataset,
            "datasets": [self.installation.dataset],
            "course": COURSE,
        }
        if isinstance(examples[0], dict):
            return {field: overrides.get(field, value) for field, value in examples[0].items()}
        return examples[0]

    def _get_parameter_value(self, parameter):
        installation, name = self.installation, parameter["name"]
        if choices := self._resolve_schema(parameter["schema"]).get("enum"):
            return choices[0]
        if name == "id":
            name = self.template.partition("/{id}")[0].rpartition("/")[2]
        return installation.ids.get(name, "1")


@pytest.fixture(scope="module")
def installation(tmp_path_factory):
    with run_server(tmp_path_factory.mktemp("guards"), log_error_messages=True) as server:
        installation = sample_installation.build_installation(server.api)
        installation.ids = {
            "dataset": installation.dataset,
            "course": COURSE,
            "student": STUDENT,
            "model": installation.model,
            "other": installation.model,
            "study": installation.study,
            "jobs": installation.job,
            "predictions": installation.prediction,
            "scoring": installation.api.get_items(f"{installation.base}/scorings")[0]["id"],
            "imports": installation.api.get_items(f"{installation.base}/imports")[0]["id"],
            "participants": "p0001",
            "tutor": installation.tutor.name,
            "hints": installation.tutor.hint,
            "hint": "h1",
        }
        yield installation


@pytest.fixture(scope="module")
def routes(installation):
    document = installation.api.get("/openapi.json")
    paths = document["paths"]
    return [
        Route(installation, document, template, m) for template in paths for m in paths[template]
    ]


def build_callers(installation, dataset, advisor=None, student=STUDENT):
    api = installation.api
    token = api.post("/v1/tokens", {"dataset": dataset, "student": student})["token"]
    return {
        "researcher": api.with_role("researcher", dataset),
        "integration": api.with_role("integration", dataset),
        "advisor": api.with_role("advisor", dataset, advisor=advisor or installation.advisor),
        "student": api.with_key(token),
    }


def test_each_route_allows_exactly_the_documented_roles(installation, routes):
    clients = build_callers(installation, installation.dataset) | {
        "admin": installation.api,
        "participant": installation.participant,
    }
    clients["anonymous"] = installation.api.with_key(None)
    violations = []
    for route in routes:
        for role, client in clients.items():
            allowed = bool(route.roles & {role, "anyone"})
            if allowed and route.name == "DELETE /v1/participation":
                continue
            status = route.send_request(
                client, use_real_ids=not allowed or route.method == "GET"
            ).status_code
            if status >= 500 or allowed == (status in (401, 403)):
                violations.append((route.name, role, status))
    assert violations == []


def test_keys_of_another_dataset_read_no_data(installation, routes):
    violations, names = [], (installation.dataset, installation.model, installation.study)
    other = installation.api.create_dataset()
    installation.api.request("PUT", f"/v1/datasets/{other}/sharing", json={"students": True})
    for role, client in build_callers(installation, other).items():
        for route in (route for route in routes if role in route.roles):
            reply = route.send_request(client)
            if "{" in route.template or route.name in (
                "POST /v1/models",
                "POST /v1/studies",
                "POST /v1/tutors",
            ):
                is_denied = reply.status_code == 404
            else:
                is_denied = reply.is_error or not any(name in reply.text for name in names)
            if not is_denied:
                violations.append((route.name, role, reply.status_code, reply.text[:200]))
    assert violations == []


def test_no_role_reads_a_student_outside_its_scope(installation, routes):
    api, dataset = installation.api, installation.dataset
    classmate = api.get_items(f"{installation.base}/predictions", sort="-student")[0]["student"]
    clients = build_callers(installation, dataset, installation.other_advisor, classmate)
    clients["integration"] = api.with_role("integration", dataset, courses=["SYN-1"])
    del clients["researcher"]
    violations = []
    for role, client in clients.items():
        for route in (route for route in routes if role in route.roles):
            reply = route.send_request(client)
            if re.search(r"{student}|/(predictions|hints)/{id}", route.template):
                is_denied = reply.status_code == 404
            else:
                is_denied = STUDENT not in reply.text
            if not is_denied:
                violations.append((route.name, role, reply.status_code))
    assert violations == []


def test_a_participant_token_changes_only_its_own_session(installation):
    study, code = helpers.create_open_study(installation.api)
    first, second = (helpers.join_study(installation.api, study, code) for _ in range(2))
    step = first.get("/v1/stimuli/next")
    helpers.finish_session(second)
    second.delete("/v1/participation")
    assert first.get("/v1/stimuli/next") == step


def test_names_are_escaped_on_every_page(installation, sign_in):
    page, visited, pending, occurrence_count = sign_in(installation.api), set(), ["/"], 0
    while pending:
        url = pending.pop()
        reply = page.goto(installation.api.url + url, wait_until="networkidle")
        assert reply.status == 200, url
        assert page.locator("script:not([src]):not([type*=json])").count() == 0, url
        occurrence_count += SCRIPT in page.inner_text("body")
        for link in page.eval_on_selector_all("a[href^='/']", "as => as.map(a => a.pathname)"):
            # One page of each kind, and every page of the student with the unsafe name.
            kind = re.sub(r"(?<=/)s?\d+\b|(?<=/)case-\d+", "N", link)
            if kind not in visited and not link.startswith(("/v1/", "/openapi", "/take/")):
                visited.add(kind)
                pending.append(link)
    assert occurrence_count >= 4


def test_names_are_escaped_in_every_chart_and_export(installation, routes):
    for route in (route for route in routes if route.method == "GET"):
        kinds = route.operation["responses"].get("200", {}).get("content", {})
        url = str(route.send_request(installation.api).url).partition("?")[0]
        if "image/svg+xml" in kinds:
            chart = installation.api.http.get(url, params={"format": "svg"})
            assert chart.is_error or "<script" not in chart.text, url
        if "text/csv" in kinds:
            table = installation.api.http.get(url, params={"format": "csv"})
            assert table.is_error or not re.search(r'(^|,)"?=', table.text, re.MULTILINE), url


def test_schemathesis_finds_no_server_error_and_no_reply_outside_the_schema(installation, tmp_path):
    parameters = "".join(
        f'"path.{name}" = {json.dumps(str(installation.ids[name]))}\n'
        for name in ("dataset", "model", "study", "tutor")
    )
    (tmp_path / "schemathesis.toml").write_text(f"[parameters]\n{parameters}")
    conforming = (
        f"{part}_conformance" for part in ("status_code", "content_type", "response_schema")
    )
    checks = ",".join(["not_a_server_error", *conforming])
    command = [
        *(
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"{installation.api.url}/openapi.json",
        ),
        *("--header", f"Authorization: Bearer {installation.api.key}", "--checks", checks),
        *("--phases", "examples,fuzzing", "--max-examples", "12", "--seed", "0"),
        *("--suppress-health-check", "all", "--request-timeout", "120", "--continue-on-failure"),
        # These connect to the URL in their body, which must never be a generated one.
        *("--exclude-operation-id", "save_connector", "--exclude-operation-id", "check_connection"),
    ]
    # DELETE runs last, so that the other methods find existing resources.
    for methods in ("--exclude-method", "--include-method"):
        run = subprocess.run(
            [*command, methods, "DELETE"], cwd=tmp_path, capture_output=True, text=True
        )
        assert run.returncode == 0, run.stdout
