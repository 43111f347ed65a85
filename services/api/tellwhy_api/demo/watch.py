"""Watches the running synthetic courses, which gives each student a history."""

from tellwhy_api.cli.client import build_url_path
from tellwhy_api.cli.commands.watch import print_check
from tellwhy_api.demo.state import Demo

# Expert features and the last few weeks keep the demo short.
OPTIONS = {"families": ["expert"], "first_week": 6}


def watch_courses(demo: Demo) -> None:
    client = demo.client
    courses_url = build_url_path("/v1/datasets/{}/courses", demo.dataset)
    for course in client.get_items(courses_url, finished=False):
        url = build_url_path("/v1/datasets/{}/courses/{}/watch", demo.dataset, course["course"])
        print_check(client.wait_for_job(client.post(url, OPTIONS), "Watching"))
    demo.links["Predictions"] = build_url_path("/datasets/{}/predictions", demo.dataset)
