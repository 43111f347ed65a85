"""One record of each stored type, in a synthetic dataset whose ids are injection payloads."""

from types import SimpleNamespace

import polars as pl

from tellwhy.datasets.synthetic import generate
from tellwhy_api.cli.client import build_url_path
from tests.support.server import make_unique_name
from tests.support.studies import helpers
from tests.support.tutoring.applet import create_tutor_with_hint

SCRIPT = "<script>throw 1</script>"
COURSE = f"../{SCRIPT}"
STUDENT = "=1+1/../x"


def generate_tables(students=80, **options):
    """Return tables whose last course is `COURSE`, with `STUDENT` enrolled until its end."""
    tables = generate(students, finished=3, running=0, **options)
    retained_enrolments = tables["enrolments"].filter(
        pl.col("course") == "SYN-3", pl.col("left_day").is_null()
    )
    renamed = {
        "course": {"SYN-3": COURSE},
        "student": {retained_enrolments["student"][0]: STUDENT},
        "activity": {"video": SCRIPT},
    }
    tables = {
        name: frame.with_columns(pl.col(c).replace(renamed[c]) for c in renamed if c in frame)
        for name, frame in tables.items()
    }
    name = pl.when(pl.col("student") == STUDENT).then(pl.lit(SCRIPT)).otherwise("name")
    return tables | {"students": tables["students"].with_columns(name=name)}


def submit_training(api, dataset, name, **options):
    request = {"name": name, "dataset": dataset, "as_of_day": 41, "families": ["expert"]}
    return api.post("/v1/models", request | options)


def build_installation(api):
    dataset, model, tables = api.create_dataset(), make_unique_name("model"), generate_tables()
    base = f"/v1/datasets/{dataset}"
    api.upload_tables(dataset, tables)
    api.request("PATCH", f"{base}/profile", json={"fit_to_show": True, "synthetic": True})
    api.request("PUT", f"{base}/sharing", json={"students": True})
    job = submit_training(api, dataset, model, test_courses=[COURSE])
    api.wait_for_job(job)
    api.run_job(f"/v1/models/{model}/scorings", {"courses": [COURSE], "publish": True})
    event = {"course": COURSE, "student": STUDENT, "activity": "forum", "day": 100}
    api.post(f"{base}/events", {"events": [event]})

    advisees = tables["advisees"]
    advisor = advisees.filter(student=STUDENT)["advisor"][0]
    as_advisor = api.with_role("advisor", dataset, advisor=advisor)
    student = build_url_path(base + "/students/{}", STUDENT)
    prediction = api.get(
        build_url_path(base + "/courses/{}/students/{}/prediction", COURSE, STUDENT)
    )
    as_advisor.post(f"{student}/contacts", {"action": "call", "note": SCRIPT})
    as_advisor.post(f"/v1/predictions/{prediction['id']}/decisions", {"decision": "overrule"})

    study = make_unique_name("study")
    design = {"name": study, "protocol": "trust", "task_table": helpers.build_task_table()}
    api.with_role("researcher", dataset).post("/v1/studies", design)
    code = api.post(f"/v1/studies/{study}/open")["join_code"]
    participant = helpers.join_study(api, study, code)
    helpers.finish_session(participant)
    return SimpleNamespace(
        api=api,
        tables=tables,
        dataset=dataset,
        base=base,
        model=model,
        job=job["id"],
        prediction=prediction["id"],
        advisor=advisor,
        other_advisor=advisees.filter(pl.col("advisor") != advisor)["advisor"][0],
        study=study,
        participant=participant,
        tutor=create_tutor_with_hint(api, student=STUDENT, dataset=dataset),
    )


def fetch_responses(installation, api):
    """Return a response for each type of stored record, by URL path."""
    paths = (
        f"/v1/models/{installation.model}",
        f"/v1/predictions/{installation.prediction}/explanation?level=3",
        f"/v1/studies/{installation.study}/decisions",
        f"/v1/hints/{installation.tutor.hint}/explanation?kind=why",
        f"{installation.base}/tables/events?activity=forum&sort=-day,student,time&limit=10",
        f"{installation.base}/decisions",
    )
    return {url: api.get(url) for url in paths}
