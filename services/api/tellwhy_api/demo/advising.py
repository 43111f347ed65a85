"""Demo step: simulate advisors' decisions on a finished course, and print a caseload."""

import random
from typing import Any

from tellwhy_api.cli.client import Client, build_url_path
from tellwhy_api.cli.commands.advising import print_advisees, print_reliance
from tellwhy_api.cli.formatting import print_paragraphs
from tellwhy_api.cli.output import print_text
from tellwhy_api.demo.state import Demo

ADVISORS = ("a01", "a02")
UNAIDED_ACCURACY, SWITCH_PROBABILITY, HELP_PROBABILITY = 0.65, 0.6, 0.3


def run_advising_step(demo: Demo) -> None:
    client, dataset = demo.client, build_url_path("/v1/datasets/{}", demo.dataset)
    if not client.get(f"{dataset}/decisions", limit=1)["total"]:
        for advisor in ADVISORS:
            _simulate_advisor(demo, advisor)

    advisor, count = ADVISORS[0], len(ADVISORS)
    advisees = client.get(f"{dataset}/caseload", advisor=advisor, limit=3)
    print_text(f"\nAdvisor {advisor} has {advisees['total']} advisees. Those who most need help:")
    print_advisees(advisees["items"], ["student", "course", "risk", "in_a_week"])
    story_path = build_url_path("/students/{}/story", advisees["items"][0]["student"])
    print_text()
    print_paragraphs(client.get(dataset + story_path)["paragraphs"])
    print_text(f"\n{count} simulated advisors decided on a finished course. This is no finding:")
    metrics_path = build_url_path("/v1/analytics/datasets/{}/metrics", demo.dataset)
    print_reliance(client.get_items(metrics_path), ["course"])

    page = build_url_path("/datasets/{}", demo.dataset)
    link = _create_advisor_client(demo, advisor).post("/v1/sign-in-links")["link"]
    secret = link.partition("#")[2]
    demo.links["All advisees"] = f"{page}/caseload"
    demo.links["Clusters of students"] = f"{page}/clusters"
    demo.links["Advisors' reliance"] = f"{page}/reliance"
    demo.links[f"Sign in as advisor {advisor}"] = f"/sign-in?next={page}/caseload#{secret}"


def _create_advisor_client(demo: Demo, advisor: str) -> Client:
    body = {"name": f"demo {advisor}", "role": "advisor", "advisor": advisor}
    key = demo.client.post("/v1/keys", body | {"dataset": demo.dataset})["key"]
    return Client(demo.client.url, key)


def _simulate_advisor(demo: Demo, advisor: str) -> None:
    client, dataset = demo.client, build_url_path("/v1/datasets/{}", demo.dataset)
    course, rng = demo.test_courses[0], random.Random(advisor)
    advisor_client = _create_advisor_client(demo, advisor)
    assignments = client.get_items(f"{dataset}/tables/advisees", advisor=advisor)
    advisees = {row["student"] for row in assignments}
    enrolments = client.get_items(f"{dataset}/tables/enrolments", course=course)
    fails = {row["student"]: row["outcome"] == "fail" for row in enrolments}
    for row in client.get_items(f"{dataset}/predictions", course=course):
        if row["student"] in advisees:
            decision = _simulate_decision(rng, row["at_risk"], fails[row["student"]])
            advisor_client.post(f"/v1/predictions/{row['id']}/decisions", decision)


def _simulate_decision(rng: random.Random, flagged: bool, fails: bool) -> dict[str, Any]:
    expects_failure = fails == (rng.random() < UNAIDED_ACCURACY)
    agrees = expects_failure == flagged or rng.random() < SWITCH_PROBABILITY
    return {
        "initial": "fail" if expects_failure else "pass",
        "decision": "agree" if agrees else "overrule",
        "action": "meeting" if flagged and agrees and rng.random() < HELP_PROBABILITY else "none",
        "simulated": True,
    }
