from contextlib import suppress

import polars as pl
import pytest

from tellwhy.core.database.base import Base
from tellwhy.datasets.orm import Dataset
from tellwhy_api.cli.client import ApiError, build_url_path
from tests.support.datasets.client import DatasetClient
from tests.support.sample_installation import COURSE, STUDENT, build_installation
from tests.support.studies import helpers


@pytest.fixture(scope="module")
def sample(api):
    return build_installation(api)


def iter_occurrences(server, dataset, text):
    """Yield each table and file that contains `text`, regardless of its column names."""
    with server.create_context().begin_transaction() as db:
        prefix = db.get_one(Dataset, dataset).storage_prefix
        for table in Base.metadata.sorted_tables:
            rows = (
                table.select().filter_by(dataset=dataset)
                if "dataset" in table.c
                else table.select()
            )
            if text in repr([tuple(row) for row in db.execute(rows)]):
                yield table.name
        for file in db.storage.list_files(prefix):
            content = db.storage.read(file)
            with suppress(pl.exceptions.ComputeError):
                content = pl.read_parquet(content).write_ndjson().encode()
            if text.encode() in content:
                yield file


def erase_student(sample, student):
    job = sample.api.request("DELETE", build_url_path(sample.base + "/students/{}", student)).json()
    return sample.api.wait_for_job(job)


def test_an_export_contains_only_the_students_rows(sample):
    tables = sample.api.get(build_url_path(sample.base + "/students/{}/export", STUDENT))["tables"]
    assert len(tables["events"]) == sample.tables["events"].filter(student=STUDENT).height
    assert tables["predictions"][0]["explanation"]["reasons"]
    assert {"students", "enrolments", "terms", "decisions", "contacts"} <= set(tables)
    assert tables["in the files of models"][0]["course"] == COURSE
    assert {row["student"] for rows in tables.values() for row in rows} <= {STUDENT} | {
        f"email:{tables['students'][0]['email']}"
    }


def test_erasure_deletes_all_rows_and_survives_a_reimport(server, sample):
    api, enrolments = sample.api, f"{sample.base}/tables/enrolments"
    email = sample.tables["students"].filter(student=STUDENT)["email"][0]
    before = api.get(enrolments)["total"]
    assert len(list(iter_occurrences(server, sample.dataset, STUDENT))) > 10

    erase_student(sample, email)
    api.upload_tables(sample.dataset, sample.tables)
    event = {"course": COURSE, "activity": "forum", "day": 3}
    events = [event | {"student": STUDENT}, event | {"student": f"email:{email}"}]
    assert api.post(f"{sample.base}/events", {"events": events})["erased"] == 2

    for text in (STUDENT, email):
        assert list(iter_occurrences(server, sample.dataset, text)) == []
    assert api.get(enrolments)["total"] == before - 1
    api.run_job(f"/v1/models/{sample.model}/scorings", {"courses": [COURSE]})


def test_a_stimulus_is_withdrawn_and_its_decisions_stay(server, sample):
    sample.api.request("PATCH", f"{sample.base}/profile", json={"fit_to_show": True})
    design = {"families": ["expert"], "accuracy_band": [0.5, 1], "as_of_day": 41}
    study, code = helpers.create_open_study(sample.api, datasets=[sample.dataset], **design)
    helpers.finish_session(helpers.join_study(sample.api, study, code))
    log, stimuli = (
        helpers.list_decisions(sample.api, study),
        Base.metadata.tables["stimuli"],
    )
    with server.create_context().begin_transaction() as db:
        stimulus = db.execute(stimuli.select().filter_by(study=study, task=log[0]["task"])).one()

    erase_student(sample, stimulus.student)
    assert stimulus.task not in [
        s["task"] for s in sample.api.get_items(f"/v1/studies/{study}/stimuli")
    ]
    assert helpers.list_decisions(sample.api, study) == log


def test_erasing_an_unknown_id_fails(sample):
    with pytest.raises(ApiError, match="no such student"):
        erase_student(sample, "unknown")


def test_a_repeated_erasure_keeps_a_student_with_a_similar_id(api):
    dataset = api.create_dataset()
    base = f"/v1/datasets/{dataset}"
    api.upload_tables(
        dataset, {"enrolments": pl.DataFrame({"course": "c1", "student": ["7", "007"]})}
    )
    for _ in range(2):
        api.wait_for_job(api.request("DELETE", f"{base}/students/7").json())
    assert [row["student"] for row in api.get_items(f"{base}/tables/enrolments")] == ["007"]


def test_erasure_redacts_import_reports_and_job_errors(server, api):
    dataset = DatasetClient(api)
    for name in ("Zoe Maiden", "Zoe Quill"):
        students = f"student,name\nab12,{name}\nAB12,Bo Chan\n"
        dataset.import_files({f"students {name}.csv": students})
    dataset.import_files({"enrolments quill_zoe.csv": "course,student,ip\nc1,ab12,x\nc1,AB12,x\n"})
    for name in ("Zoe Quill", "Bo Chan"):
        with pytest.raises(ApiError, match=name):
            dataset.import_files({"enrolments.csv": f"course,student,left_day\nc1,AB12,{name}\n"})

    api.wait_for_job(api.request("DELETE", f"{dataset.path}/students/ab12").json())

    for text in ("Zoe", "Maiden", "Quill", "quill"):
        assert list(iter_occurrences(server, dataset.name, text)) == []
    assert "jobs" in iter_occurrences(server, dataset.name, "Bo Chan")
    assert (
        dataset.list_items("imports")[0]["report"]["files"][0]["name"] == "enrolments [erased].csv"
    )
    event = {"course": "c1", "activity": "forum", "day": 3}
    assert dataset.send_events(event | {"student": "AB12"})["accepted"] == 1
    assert dataset.send_events(event | {"student": "ab12"})["erased"] == 1


def test_erasure_does_not_reassign_events_with_an_ambiguous_name(api):
    dataset = DatasetClient(api)
    log = "Time,User full name,Event name\n2024-09-17 10:00,Ann Marie Lee,Course viewed\n"
    files = {"book.csv": "ID number,Name\ns1,Ann Lee\ns2,Ann Lee\n", "log.csv": log}
    dataset.import_files(files, course="c1", starts_on="2024-09-16")

    api.wait_for_job(api.request("DELETE", f"{dataset.path}/students/s1").json())
    dataset.upsert_rows("enrolments", {"course": "c1", "student": "s3"})
    assert dataset.read_rows("events", "student") == []
    assert dataset.list_pending() == [("Ann Marie Lee", 1)]

    api.wait_for_job(api.request("DELETE", f"{dataset.path}/students/s2").json())
    assert dataset.list_pending() == []


@pytest.mark.parametrize(("erased_id", "other_id"), [("7", "007"), ("ab12", "cd34")])
def test_a_reimported_row_of_an_erased_student_overwrites_no_other(api, erased_id, other_id):
    dataset = DatasetClient(api)
    erased_row = {"course": "c1", "student": erased_id, "outcome": "fail"}
    dataset.upsert_rows(
        "enrolments", erased_row, erased_row | {"student": other_id, "outcome": "pass"}
    )
    dataset.upsert_rows("aliases", {"student": other_id, "kind": "xapi", "value": erased_id})
    api.wait_for_job(api.request("DELETE", f"{dataset.path}/students/{erased_id}").json())
    dataset.upsert_rows("enrolments", erased_row)
    assert dataset.read_rows("enrolments", "student", "outcome") == [(other_id, "pass")]
