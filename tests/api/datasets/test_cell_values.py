"""Null markers, row filters and term labels, in canonical tables and in mappings."""

import json

import pytest

from tellwhy_api.cli.client import ApiError


def count_noted_rows(report, text):
    return sum(note["rows"] for note in report["notes"] if text in note["reason"])


def test_events_without_a_course_or_student_are_skipped(dataset):
    events = ["course,student,day,activity,resource", "c1,s1,1,forum,NULL", "NA,s1,2,quiz,Q"]
    events += [f"{marker},s1,3,login," for marker in ("", "NULL", "\\N", "None", "nan")]
    report = dataset.import_files(
        {
            "enrolments.csv": "course,student,outcome\nc1,s1,\\N\nNA,s1,NULL\n",
            "events.csv": "\n".join([*events, "c1,NULL,4,cron,"]),
        }
    )
    assert dataset.read_rows("events", "course", "resource") == [("NA", "Q"), ("c1", None)]
    assert dataset.read_rows("courses", "course") == [("NA",), ("c1",)]
    assert count_noted_rows(report, "no `course`") == 5
    assert count_noted_rows(report, "no `student`") == 1
    with pytest.raises(ApiError, match="no row has both"):
        dataset.import_files({"events.csv": "\n".join([events[0], *events[3:]])})
    with pytest.raises(ApiError, match="row 2: `course` must have a value"):
        dataset.import_files({"enrolments.csv": "course,student\nNULL,s1\n"})


def test_student_id_column_outranks_a_column_of_names(dataset):
    dataset.import_files(
        {
            "students.csv": "Student,Student ID\nAda Moss,501\n",
            "enrolments.csv": "Course,Student,Student ID\nc1,Ada Moss,501\n",
        }
    )
    assert dataset.read_rows("students", "student", "name") == [("501", "Ada Moss")]
    assert dataset.read_rows("enrolments", "student") == [("501",)]


def test_erased_id_is_not_resolved_to_another_students_alias(api, dataset):
    enrolments = "course,student,left_day\nc1,ab12,5\n"
    dataset.import_files({"enrolments.csv": enrolments + "c1,cd34,\n"})
    dataset.upsert_rows("aliases", {"student": "cd34", "kind": "moodle", "value": "ab12"})
    api.wait_for_job(api.request("DELETE", f"{dataset.path}/students/ab12").json())
    dataset.import_files({"enrolments.csv": enrolments})
    assert dataset.read_rows("enrolments", "student", "left_day") == [("cd34", None)]


def test_mapping_filters_rows_and_replaces_blanks(dataset):
    extract = "Who;Role;State;Result;Mark\ns1;Student;active;A;10\ns2;STUDENT;;;20\n"
    extract += "s3;Student;active;later;30\ns4;Student;waiting;A;40\nt1;Tutor;active;A;\n"
    files = {"extract.csv": extract + "Razem;;;;100\n"}
    rule = {
        "table": "enrolments",
        "columns": {
            "course": {"value": "c1"},
            "student": "Who",
            "outcome": {"column": "Result", "values": {"A": "pass", "": "fail", "later": ""}},
        },
        "where": {"Role": "Student", "State": ["active", None]},
    }
    report = dataset.import_files(files, mapping=json.dumps(rule))
    expected = [("s1", "pass"), ("s2", "fail"), ("s3", None)]
    assert dataset.read_rows("enrolments", "student", "outcome") == expected
    assert (count_noted_rows(report, "`where`"), count_noted_rows(report, "total")) == (2, 1)
    for where, message in [({"Role": "Pupil"}, "no row matches"), ({"Job": "x"}, "no column")]:
        with pytest.raises(ApiError, match=message):
            dataset.import_files(files, mapping=json.dumps(rule | {"where": where}))


@pytest.mark.parametrize("year", ["2021", "21"])
def test_unknown_season_is_rejected(dataset, year):
    terms = f"student,term,gpa,credits\ns1,Jesień {year},3,30\ns1,Wiosna {year},3,30\n"
    with pytest.raises(ApiError, match=f"row 2: `term` is 'Jesień {year}', .* unknown season"):
        dataset.import_files({"terms.csv": terms})
