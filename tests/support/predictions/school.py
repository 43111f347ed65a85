"""A synthetic dataset on the test server, with methods for the prediction routes."""

from functools import cache

import polars as pl

from tellwhy.datasets.synthetic import PROFILE, generate
from tests.support.server import make_unique_name
from tests.support.snapshots import take_single_snapshot

DAY, STUDENT = 41, "s0161"
COURSE_TABLES = ("courses", "enrolments", "events", "assessments", "submissions")
FAST_RECIPE = {"families": ["expert"], "algorithm": "linear"}


@cache
def generate_tables():
    """SYN-1 and SYN-2 have finished. SYN-3 and SYN-4 are running, with students s0161 to s0240."""
    return generate(80, finished=2, running=2, length_days=70, running_day=DAY, seed=1)


@cache
def generate_large_tables():
    """Courses of 150 students, for statistical checks. SYN-3 is running."""
    return generate(150, finished=2, running=1, length_days=70, running_day=DAY, seed=3)


@cache
def take_large_snapshot():
    return take_single_snapshot(generate_large_tables(), "SYN-3", DAY, PROFILE)


def copy_course(tables, course, name):
    return {
        table: tables[table].filter(course=course).with_columns(course=pl.lit(name))
        for table in COURSE_TABLES
    }


class School:
    def __init__(self, api, tables):
        self.api, self.dataset = api, api.create_dataset()
        self.url = f"/v1/datasets/{self.dataset}"
        if tables:
            api.upload_tables(self.dataset, tables)

    def train_model(self, **recipe):
        name = make_unique_name("model")
        body = {"name": name, "dataset": self.dataset, "as_of_day": DAY} | FAST_RECIPE | recipe
        self.api.run_job("/v1/models", body)
        return name

    def score_courses(self, courses, model=None, **options):
        return self.api.run_job(
            f"/v1/models/{model or self.model}/scorings", {"courses": courses, **options}
        )

    def list_predictions(self, model=None, **filters):
        return self.api.get_items(f"/v1/models/{model or self.model}/predictions", **filters)

    def list_published(self, **filters):
        return self.api.get_items(f"{self.url}/predictions", **filters)

    def build_lookup_url(self, course, student, resource="prediction"):
        return f"{self.url}/courses/{course}/students/{student}/{resource}"

    def set_sharing(self, **sharing):
        self.api.request("PUT", f"{self.url}/sharing", json=sharing)

    def create_token_client(self, **scope):
        response = self.api.post("/v1/tokens", {"dataset": self.dataset, **scope})
        return self.api.with_key(response["token"])

    def list_explanations(self, course, model=None):
        """Return each student's explanation without the fields that differ between runs."""
        run_fields = ("id", "model", "scored_at", "data_updated_at")
        explanations = (
            self.api.get(f"/v1/predictions/{row['id']}/explanation")
            for row in self.list_predictions(model, course=course, sort="student")
        )
        return [
            {key: value for key, value in explanation.items() if key not in run_fields}
            for explanation in explanations
        ]
