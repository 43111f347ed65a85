import pytest


@pytest.mark.parametrize("saved", ["11391", '"11,391"', "11391.0", "11.391", "11 391"])
def test_an_id_reformatted_as_a_number_matches_its_student(dataset, saved):
    dataset.import_files({"enrolments.csv": "course,student\nc1,011391\nc1,s002\n"})
    report = dataset.import_files(
        {
            "events.csv": f"course,student,day,activity\nc1,{saved},0,forum\nc1,s002,0,forum\n",
            "enrolments.csv": f"course,student,left_day\nc1,{saved},9\n",
            "book.csv": f"ID number,Total\n{saved},70\ns002,20\n",
        },
        course="c1",
    )
    assert dataset.read_rows("enrolments", "student", "left_day") == [("011391", 9), ("s002", None)]
    assert dataset.read_rows("events", "student") == [("011391",), ("s002",)]
    assert sum("leading zeros" in note["reason"] for note in report["notes"]) == 3


def test_numerically_equal_ids_in_one_file_are_two_students(dataset):
    dataset.import_files({"enrolments.csv": "course,student\nc1,007\n"})
    events = "course,student,day,activity\nc1,7,0,a\nc1,007,1,a\nc1,07,2,a\n"
    dataset.import_files({"enrolments.csv": "course,student\nc1,007\nc1,7\n", "events.csv": events})
    assert dataset.read_rows("events", "student", "day") == [("007", 1), ("7", 0)]
    assert dataset.list_pending() == [("07", 1)]


def test_ids_are_unicode_normalised(dataset):
    dataset.import_files({"enrolments.csv": "course,student\nE\u0301co,zo\u00eb\n"})
    dataset.import_files({"events.csv": "course,student,day,activity\n\u00c9co,zoe\u0308,0,a\n"})
    dataset.send_events({"course": "E\u0301co", "student": "zoe\u0308", "day": 1, "activity": "a"})
    assert dataset.read_rows("events", "course", "student") == [("\u00c9co", "zo\u00eb")] * 2


def test_an_email_address_as_id_is_case_insensitive(dataset):
    dataset.upsert_rows("enrolments", {"course": "c1", "student": "S001@Example.org"})
    click = {"course": "c1", "day": 0, "activity": "forum"}
    dataset.send_events(
        *(click | {"student": f"{kind}s001@example.org"} for kind in ("", "email:"))
    )
    assert dataset.read_rows("events", "student") == [("S001@Example.org",)] * 2


def upload_survey(dataset, rows):
    """Upload `rows` under the header `student,name,q1`, and return the job's result."""
    file = ("survey.csv", "\n".join(["student,name,q1", *rows]))
    return dataset.api.run_job(f"{dataset.path}/surveys", files={"file": file})


def test_a_survey_resolves_ids_like_an_import(dataset):
    names = {"011391": "Ann Lee", "007": "Bo Chan", "8": "Cy Dunn", "9": "Di Eng"}
    dataset.upsert_rows("students", *({"student": id, "name": name} for id, name in names.items()))
    dataset.upsert_rows("students", {"student": "9", "email": "di@example.org"})
    report = upload_survey(dataset, ["11391,,1", "7,Flo Gray,2", "008,,3", "DI@example.org,,4"])
    assert report["first_unknown_rows"] == [3, 4]
    scores = dict(dataset.read_rows("students", "student", "preparedness_score"))
    assert scores == {"011391": 1, "007": None, "8": None, "9": 4}


@pytest.mark.parametrize(
    ("erased_id", "other_id", "survey_id"),
    [
        ("7", "007", "7"),
        ("7", "007", "7.0"),
        ("007", "7", "007"),
        ("ann", "bo", "ann"),
        ("ann", "bo", "ann@example.org"),
    ],
)
def test_a_survey_ignores_an_erased_students_answers(dataset, erased_id, other_id, survey_id):
    dataset.upsert_rows(
        "students",
        {"student": erased_id, "email": "ann@example.org"},
        {"student": other_id, "email": "bo@example.org"},
        {"student": "cy", "email": "cy@example.org"},
    )
    dataset.upsert_rows("aliases", {"student": other_id, "kind": "username", "value": "ann"})
    job = dataset.api.request("DELETE", f"{dataset.path}/students/{erased_id}").json()
    dataset.api.wait_for_job(job)
    report = upload_survey(dataset, [f"{survey_id},,1", "cy,,5"])
    assert (report["students"], report["unknown_students"]) == (1, 1)
    scores = dict(dataset.read_rows("students", "student", "preparedness_score"))
    assert scores == {other_id: None, "cy": 5}
