"""Gradebooks and participants lists: their columns, their students and their outcomes."""

import pytest

from tellwhy.core.errors import InvalidInputError
from tests.support.datasets.in_process import InProcessDataset

FINISHED = {"course": "c1", "starts_on": "2024-09-16", "ends_on": "2024-12-20"}
CANVAS_HEADER = "Student,ID,SIS User ID,SIS Login ID,Essay (31)"


@pytest.fixture
def dataset(tmp_path):
    return InProcessDataset(tmp_path)


def import_totals(dataset, totals, **options):
    rows = "".join(f"s{index},{total}\n" for index, total in enumerate(totals))
    files = {"book.csv": f"ID number,Total\n{rows}"}
    return dataset.import_files(files, **FINISHED, outcome_column="Total", **options)


def get_outcomes(dataset):
    return [outcome for _, outcome in dataset.read_rows("enrolments", "student", "outcome")]


@pytest.mark.parametrize(
    "gradebook",
    [
        "Student ID,Student,Total\n501,Ada Ng,7",
        "Student,ID,Total\nAda Ng,501,7",
        "Surname,Forenames,Student No.,Total\nNg,Ada,501,7",
        "Student ID,Student First Name,Student Last Name\n501,Ada,Ng",
        "Matrikelnummer,Name,Vorname\n501,Ng,Ada",
        "Student ID,Name,Surname\n501,Ada,Ng",
        "Student ID,Name,Surname\n501,Ada Ng,Ng",
        "First name,Last name,ID number\nAda Ng,Ada Ng,501",
        "OrgDefinedId,Last Name,First Name,End-of-Line Indicator\n#501,Ng,Ada,#",
        "LastName,FirstName,ID,SIS User ID,Final Score\nPoints Possible,,,,\nNg,Ada,9,501,7",
        "名,姓,ID番号,所属,部署,メール,合計 (実データ)\nAda,Ng,501,,,a@example.org,7",
        "Имя,Фамилия,Номер,Почта,Итог (Значение)\nAda,Ng,501,a@example.org,-",
    ],
)
def test_id_and_name_columns(dataset, gradebook):
    dataset.import_files({"book.csv": f"{gradebook}\n"}, course="c1")
    assert dataset.read_rows("students", "student", "name") == [("501", "Ada Ng")]


def test_row_numbers_are_not_student_ids(dataset):
    dataset.import_files({"book.csv": "ID,Name\n1,Ada Ng\n2,Bo Paz\n"}, course="c1")
    dataset.import_files({"book.csv": "ID,Name\n1,Cy Ruiz\n"}, course="c2")
    assert dataset.read_rows("students", "name") == [("Ada Ng",), ("Bo Paz",), ("Cy Ruiz",)]


def test_events_match_a_username(dataset):
    files = {
        "book.csv": "OrgDefinedId,Username\n#501,#ang\n#502,#bpaz\n",
        "events.csv": "student,day,activity\nbpaz,1,forum\n501,2,forum\n",
    }
    dataset.import_files(files, course="c1")
    assert dataset.read_rows("events", "student", "day") == [("501", 2), ("502", 1)]


@pytest.mark.parametrize(
    ("first_login", "expected"), [("ang", ["11"]), ("b" * 40, ["11", "12"])], ids=["test", "hashed"]
)
def test_canvas_test_student_is_identified_by_login(dataset, first_login, expected):
    rows = f'"Ng, Ada",11,,{first_login},5\n"test, Étudiant",12,,{"a" * 40},0\n'
    dataset.import_files({"book.csv": f"{CANVAS_HEADER}\n{rows}"}, course="c1")
    assert sorted(dataset.read_table("enrolments")["student"]) == expected


def test_summary_rows_are_not_students(dataset):
    rows = "501,Ada Ng,80\n502,Bo Paz,30\n503,Cy Ruiz,40\n,Mittelwert,50\nSumme,,150\n"
    dataset.import_files({"book.csv": f"Student ID,Name,Total\n{rows}"}, course="c1")
    assert dataset.read_rows("students", "student") == [("501",), ("502",), ("503",)]


@pytest.mark.parametrize(
    ("header", "student", "assistant", "active", "suspended"),
    [
        ("Roles,Status", "Exchange student", "Student mentor", "Active", "Not current"),
        ("Rollen,Status", "Teilnehmer/in", "Studentische Hilfskraft", "Aktiv", "Gesperrt"),
        ("Roles,Estatus", '"Delegado, Estudiante"', "Estudiante ayudante", "Activo", "Suspendido"),
        ("Ruoli,Stato", "Studente", "Studente tutor", "Attivo", "Sospeso"),
    ],
)
def test_only_active_students_are_enrolled(dataset, header, student, assistant, active, suspended):
    rows = f"Ada Ng,{student},{active}\nBo Paz,{student},{suspended}\nCy Ruiz,{assistant},{active}"
    report = dataset.import_files({"people.csv": f"Name,{header}\n{rows}\n"}, course="c1")
    assert dataset.read_rows("enrolments", "student") == [("Ada Ng",)]
    assert report["not_enrolled"] == ["Bo Paz"]


def test_suspending_an_enrolled_student_sets_left_day(dataset):
    participants = "ID number,Roles,Status\ns1,Student,Active\ns2,Student,{}\n"
    events = "student,day,activity\ns1,12,forum\n"
    dataset.import_files(
        {"people.csv": participants.format("Active"), "events.csv": events}, course="c1"
    )
    dataset.import_files({"people.csv": participants.format("Suspended")}, course="c1")
    assert dataset.read_rows("enrolments", "student", "left_day") == [("s1", None), ("s2", 12)]


@pytest.mark.parametrize(
    ("totals", "options", "expected"),
    [
        (["B+", "c", "C-", "F", "W", "I"], {"pass_mark": "C"}, "pass pass fail fail fail -"),
        (["P", "F", "Pass", "fail"], {}, "pass fail pass fail"),
        (["70", "10", "-", "EX"], {"pass_mark": 40}, "pass fail fail -"),
        (["70", "10", ""], {"pass_mark": 40, "missing_score": "unknown"}, "pass fail -"),
        (["70", "-", "-"], {"pass_mark": 40, "missing_score": "fail"}, "pass fail fail"),
        (["-", "-"], {"pass_mark": 40}, "- -"),
    ],
)
def test_final_grades_become_outcomes(dataset, totals, options, expected):
    import_totals(dataset, totals, **options)
    assert " ".join(outcome or "-" for outcome in get_outcomes(dataset)) == expected


@pytest.mark.parametrize(
    ("totals", "pass_mark", "message"),
    [
        (["A", "C"], 40, "row 2.*lowest letter that passes"),
        (["70", "10"], "C", "row 2.*is not a letter grade"),
        (["HD", "D"], "D", "row 2.*is not a letter grade"),
        (["70", "-", "-"], 40, "2 of 3 students have no final score.*`missing_score`"),
    ],
)
def test_ambiguous_final_grades_are_rejected(dataset, totals, pass_mark, message):
    with pytest.raises(InvalidInputError, match=message):
        import_totals(dataset, totals, pass_mark=pass_mark)


def test_blank_total_keeps_a_stored_pass(dataset):
    import_totals(dataset, ["70", "60"], pass_mark=40)
    import_totals(dataset, ["70", "-"], pass_mark=40)
    assert dataset.read_rows("enrolments", "outcome", "score") == [("pass", 60), ("pass", 70)]


def test_current_score_is_rejected_if_final_score_differs(dataset):
    header = f"{CANVAS_HEADER},Current Score,Final Score"
    files = {"book.csv": f"{header}\nAda Ng,11,s1,,9,90,90\nBo Paz,12,s2,,8,80,20\n"}
    options = FINISHED | {"outcome_column": "Current Score"}
    with pytest.raises(InvalidInputError, match=r"row 3.*Final Score.*`accept_current_score`"):
        dataset.import_files(files, **options, pass_mark=50)
    dataset.import_files(files, **options, pass_mark=85)
    assert get_outcomes(dataset) == ["pass", "fail"]
    dataset.import_files(files, **options, pass_mark=50, accept_current_score=True)
    assert get_outcomes(dataset) == ["pass", "pass"]


@pytest.mark.parametrize("column", ["Final Score", "Override Score"])
def test_override_score_replaces_final_score_where_set(dataset, column):
    rows = "Ada Ng,11,s1,,9,90,\nBo Paz,12,s2,,8,20,55\n"
    files = {"book.csv": f"{CANVAS_HEADER},Final Score,Override Score\n{rows}"}
    dataset.import_files(files, **FINISHED, outcome_column=column, pass_mark=50)
    assert dataset.read_rows("enrolments", "student", "score") == [("s1", 90), ("s2", 55)]


@pytest.mark.parametrize("file", ["submissions.csv", "marks.csv", "enrolments.csv"])
def test_undated_marks_are_not_final_scores(dataset, file):
    with pytest.raises(InvalidInputError, match="submitted_day"):
        dataset.import_files({file: "course,student,assessment,score\nc1,s1,essay,70\n"})


@pytest.mark.parametrize("marks", ["Essay\ns1,70\ns2,absent", "Essay (Letter)\ns1,A\ns2,C"])
def test_unstored_marks_are_reported(dataset, marks):
    report = dataset.import_files({"book.csv": f"ID number,{marks}\n"}, course="c1")
    assert any("marks have no dates" in note["reason"] for note in report["notes"])


@pytest.mark.parametrize(
    ("file_name", "id_header"), [("students.csv", "student"), ("book.csv", "ID number")]
)
@pytest.mark.parametrize(
    ("first_id", "second_row", "expected_ids"),
    [
        ("7", "007,Bo Chan,bo@x.org", ["007", "7"]),
        ("007", "7,Bo Chan,bo@x.org", ["007", "7"]),
        ("007", "7,Bo Chan,", ["007", "7"]),
        ("007", "7,Ann Lee,other@x.org", ["007", "7"]),
        ("007", "7,Ann Lee,", ["007"]),
        ("7", "007,Ann Lee,ann@x.org", ["7"]),
    ],
)
def test_numerically_equal_ids_are_matched_by_name_and_email(
    dataset, file_name, id_header, first_id, second_row, expected_ids
):
    for row in (f"{first_id},Ann Lee,ann@x.org", second_row):
        dataset.import_files({file_name: f"{id_header},name,email\n{row}\n"}, course="c1")
    names = dict(dataset.read_rows("students", "student", "name"))
    assert sorted(names) == expected_ids
    assert names[first_id] == "Ann Lee"
