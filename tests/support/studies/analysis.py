"""Studies with a simulated decision log, and requests for their results."""

import polars as pl
from sqlalchemy import insert

from tellwhy.core.clock import get_utc_now
from tellwhy.decisions.orm import Answer, Decision
from tellwhy.studies.orm import Participant
from tests.support.decisions.simulation import CONDITIONS, simulate_log
from tests.support.server import make_unique_name

LOG = simulate_log(12, shifts=(0, 0, -2.5))


def create_external_study(api, **design):
    return api.post(
        "/v1/studies", {"name": make_unique_name("log"), "protocol": "external", **design}
    )["name"]


def upload_logs(api, study, *logs, **form):
    files = [("files", ("log.csv", log if type(log) is bytes else log.write_csv())) for log in logs]
    return api.http.post(f"/v1/studies/{study}/imports", files=files, data=form)


def import_study(api, log, **design):
    study = create_external_study(api, **design)
    assert upload_logs(api, study, log).status_code == 201
    return study


def get_results(api, study, kind, **params):
    return api.get(f"/v1/analytics/studies/{study}/{kind}", **params)


def download_file(api, study, kind, **params):
    return api.request("GET", f"/v1/analytics/studies/{study}/{kind}", params=params)


def create_native_study(server, participants):
    """Create a trust study with the rows of `LOG` for `participants`, a map of label to columns."""
    tasks = [{"task": f"t{i}", "truth": "pass", "advice": "fail"} for i in range(3)]
    design = {"protocol": "trust", "task_table": tasks, "exclusions": {"min_seconds": 2}}
    design["conditions"] = [{"name": name} for name in CONDITIONS]
    study = server.api.post("/v1/studies", {"name": make_unique_name("own"), **design})["name"]
    log = LOG.with_columns(seconds=pl.when(participant="p6").then(1.0).otherwise("seconds"))
    defaults = {"study": study, "pilot": False, "simulated": False, "finished_at": get_utc_now()}
    defaults |= {"place": 0, "turns": [], "shown_at": 0}
    with server.create_context().begin_transaction() as db:
        for label, flags in participants.items():
            ids = {"label": label, "identity": label, "external_id": f"prolific-{label}"}
            db.add(Participant(**defaults | ids | flags))
            if not flags.get("withdrawn"):
                key = {"study": study, "participant": label}
                db.execute(insert(Decision).values(key), log.filter(participant=label).to_dicts())
                db.add(Answer(**key, questionnaire="propensity", item="q1", value=int(label[1])))
    return study
