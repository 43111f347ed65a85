import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

from tellwhy.core.context import AppContext
from tellwhy.core.errors import TooLargeError
from tellwhy.datasets.ingestion import uploads
from tellwhy.datasets.schemas import ImportOptions
from tellwhy.datasets.store import views
from tellwhy.datasets.synthetic import generate
from tellwhy.datasets.tables import TABLES
from tellwhy_api.cli.client import ApiError
from tests.support.server import make_unique_name

ENROLMENTS = "course,student,outcome\nc1,s001,Pass\nc1,s002,withdrawn\n"
EVENTS = "course,student,day,activity\nc1,s001,0,forum\nc1,s001,0,forum\nc1,s002,3,quiz\n"
FILES = {"enrolments.csv": ENROLMENTS, "events.csv": EVENTS}


def build_oulad_files(missing="", module="AAA"):
    run = f"{module},2013J"
    files = {
        "courses": f"code_module,code_presentation,module_presentation_length\n{run},268",
        "studentInfo": "code_module,code_presentation,id_student,gender,imd_band,final_result\n"
        f"{run},1,F,10-20,Distinction\n{run},2,M,{missing},Withdrawn",
        "studentRegistration": "code_module,code_presentation,id_student,date_registration,"
        f"date_unregistration\n{run},1,-20,{missing}\n{run},2,{missing},40",
        "assessments": "code_module,code_presentation,id_assessment,assessment_type,date,weight\n"
        f"{run},7,TMA,19,10\n{run},8,Exam,{missing},100",
        "studentAssessment": "id_assessment,id_student,date_submitted,is_banked,score\n"
        f"7,1,18,0,{missing}",
        "vle": f"id_site,code_module,code_presentation,activity_type\n5,{run},forumng",
        "studentVle": "code_module,code_presentation,id_student,id_site,date,sum_click\n"
        + f"{run},1,5,-1,4\n" * 2,
    }
    return {f"{name}.csv": text for name, text in files.items()}


def test_canonical_tables_round_trip(api, dataset):
    tables = generate(students=12, finished=1, running=1)
    api.upload_tables(dataset.name, tables)
    for name, sent in tables.items():
        stored = dataset.read_table(name).select(sent.columns).cast(dict(sent.schema))
        assert stored.sort(pl.all()).equals(sent.sort(pl.all())), name


def test_referenced_students_and_courses_are_created(dataset):
    report = dataset.import_files(FILES)
    assert report["tables"]["events"] == {"added": 3, "updated": 0, "unchanged": 0}
    assert dataset.read_rows("students", "student") == [("s001",), ("s002",)]
    assert dataset.read_rows("enrolments", "student", "outcome") == [
        ("s001", "pass"),
        ("s002", "fail"),
    ]
    assert [(c["course"], c["finished"], c["students"]) for c in dataset.list_items("courses")] == [
        ("c1", True, 2)
    ]


def test_summary_rows_are_skipped(dataset):
    files = {
        "courses.csv": "course,length_days\nc1,70\nc2,80\nTotal,150\n",
        "students.csv": "student,age\ns001,20\ns002,30\nTOTAL:,50\n",
        "events.csv": "course,student,day,activity,count\nc1,s001,0,forum,2\nTotal,,,,2\n",
        "assessments.csv": "assessment,course,weight\nEssay,c1,50\nTotal,c1,50\n",
        "submissions.csv": "course,student,assessment,submitted_day\nc1,s001,7,1\nc1,s001,8,2\n"
        "Total,,15,3\n",
    }
    report = dataset.import_files(FILES | files)
    assert dataset.read_rows("courses", "course") == [("c1",), ("c2",)]
    assert dataset.read_rows("students", "student") == [("s001",), ("s002",)]
    assert dataset.read_rows("events", "count") == [(2,)]
    assert dataset.read_rows("assessments", "assessment") == [("Essay",), ("Total",)]
    assert sum("total" in note["reason"] for note in report["notes"]) == 4
    assert (
        dataset.import_files({"courses.csv": "course\nc1\nSUM\n"})["tables"]["courses"]["added"]
        == 1
    )


def test_oulad_accepts_both_null_markers(new_dataset, installation):
    blank, marked = new_dataset(), new_dataset()
    blank.import_files(build_oulad_files())
    marked.import_files(build_oulad_files("?"))
    assert all(blank.read_table(name).equals(marked.read_table(name)) for name in TABLES)
    assert blank.read_rows(
        "enrolments", "course", "student", "imd_band", "left_day", "outcome"
    ) == [
        ("AAA-2013J", "1", "10-20%", None, "pass"),
        ("AAA-2013J", "2", None, 40, "fail"),
    ]
    with installation.begin_transaction() as db:
        snapshot = views.open_dataset_view(db, blank.name).take_snapshots(["AAA-2013J"], 0)[0]
    assert snapshot.students.columns == ["student", "joined_day"]
    assert snapshot.students["student"].to_list() == ["1", "2"]
    assert snapshot.events.select("activity", "count").rows() == [("forum", 4)] * 2


def test_snapshots_exclude_events_with_zero_count(dataset, installation):
    files = build_oulad_files()
    dataset.import_files(
        files | {"studentVle.csv": files["studentVle.csv"] + "AAA,2013J,2,5,0,0\n"}
    )
    with installation.begin_transaction() as db:
        (snapshot,) = views.open_dataset_view(db, dataset.name).take_snapshots(["AAA-2013J"], 0)
    assert set(snapshot.events["student"]) == {"1"}


def test_only_public_data_is_fit_to_show(api, new_dataset):
    def is_fit_to_show(dataset):
        return api.get(f"{dataset.path}/profile")["fit_to_show"]

    public, same_format = new_dataset(), new_dataset()
    public.import_files(build_oulad_files())
    same_format.import_files(build_oulad_files(module="CS101"))
    assert (is_fit_to_show(public), is_fit_to_show(same_format)) == (True, False)
    private = public.import_files(FILES)
    assert not is_fit_to_show(public)
    public.undo_import(private)
    assert is_fit_to_show(public)

    researcher = new_dataset().with_role("researcher")
    researcher.import_files(FILES | {"profile.json": json.dumps({"fit_to_show": True})})
    researcher.import_files(build_oulad_files())
    change = {"url": f"{researcher.path}/profile", "json": {"fit_to_show": True}}
    assert researcher.api.http.patch(**change).status_code == 403
    assert not is_fit_to_show(researcher)
    assert api.http.patch(**change).json()["fit_to_show"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"events.csv": EVENTS + "c1,s001,soon,quiz\n"}, "events.csv, row 5: `day` is 'soon'"),
        ({"events.csv": EVENTS + "c1,,1,quiz\n"}, "row 5: `student` must have a value"),
        ({"events.csv": "course,student,day\nc1,s001,1\n"}, "no column `activity`"),
        ({"events.csv": "course,student,activity,time\nc1,s001,a,2024-09-17 10:00"}, "starts_on"),
        ({"events.csv": "course,student,day,activity\n"}, None),
        ({"enrolments.csv": ENROLMENTS + "c1,s003,maybe\n"}, "row 4: `outcome` is 'maybe'"),
        ({"enrolments.csv": ENROLMENTS + "c1,s001,fail\n"}, "rows 2 and 4"),
        ({"events.csv": EVENTS + "c1,2.02412E+11,1,quiz\n"}, "row 5: .* spreadsheet has shortened"),
        ({"courses.csv": "course,timezone\nc1,Mars\n"}, "not a time zone"),
        ({"things.csv": "a,b\n1,2\n"}, "things.csv is not an export that is recognised"),
        ({"studentInfo.csv": build_oulad_files()["studentInfo.csv"]}, "studentVle.csv"),
    ],
)
def test_an_invalid_file_is_reported_and_changes_nothing(dataset, files, message):
    with pytest.raises(ApiError, match=message or "no rows"):
        dataset.import_files((FILES if message else {}) | files)
    assert dataset.list_items("imports") == dataset.list_items("courses") == []


def test_a_dry_run_returns_the_report_of_the_real_import(dataset):
    dry_run_report = dataset.import_files(FILES, dry_run=True, course="")
    assert dataset.read_table("events").is_empty()
    report = dataset.import_files(FILES)
    assert dry_run_report == report | {"id": None, "dry_run": True}


def test_overlap_counts_once_and_imports_undo_newest_first(dataset):
    first = dataset.import_files(FILES)
    assert dataset.import_files(FILES)["id"] is None
    second = dataset.import_files(
        {
            "events.csv.gz": gzip.compress((EVENTS + "c1,s001,0,forum\nc1,s002,9,quiz\n").encode()),
            "enrolments.csv": "course,student,left_day\nc1,s002,12\n",
        }
    )
    assert second["tables"]["events"] == {"added": 2, "updated": 0, "unchanged": 3}
    assert dataset.read_rows("enrolments", "outcome", "left_day") == [("fail", 12), ("pass", None)]
    with pytest.raises(ApiError, match="newest first"):
        dataset.undo_import(first)
    dataset.undo_import(second)
    assert len(dataset.read_table("events")) == 3
    assert dataset.read_rows("enrolments", "left_day") == [(None,), (None,)]
    dataset.undo_import(first)
    assert all(dataset.read_table(name).is_empty() for name in TABLES)


def test_a_pinned_version_is_immutable(dataset, installation):
    report = dataset.import_files(FILES)
    with installation.begin_transaction() as db:
        pin = views.open_dataset_view(db, dataset.name).pin
    dataset.send_events({"course": "c1", "student": "s001", "day": 1, "activity": "quiz"})
    dataset.undo_import(report)
    with installation.begin_transaction() as db:
        assert len(views.open_dataset_view(db, pin).read("events")) == 3


def test_concurrent_imports_all_commit(dataset):
    def import_student(n):
        return dataset.import_files({"enrolments.csv": f"course,student\nc1,s{n}\n"})

    with ThreadPoolExecutor() as pool:
        list(pool.map(import_student, range(4)))
    assert len(dataset.read_table("enrolments")) == len(dataset.read_table("students")) == 4


def test_undo_restores_a_removed_course(api, dataset):
    dataset.import_files(FILES)
    api.delete(f"{dataset.path}/courses/c1")
    assert dataset.list_items("courses") == []
    assert dataset.read_table("enrolments").is_empty()
    dataset.undo_import(dataset.list_items("imports")[0])
    assert len(dataset.read_table("events")) == 3


def test_a_mapping_reads_any_table(dataset):
    mapping = {
        "clicks*": {
            "table": "events",
            "columns": {
                "student": "Who",
                "time": ["Date", "Clock"],
                "activity": {"column": "Page", "pattern": "^/(\\w+)", "values": {"board": "forum"}},
            },
        }
    }
    files = {"clicks.csv": "Who;Date;Clock;Page;IP\ns001;17.9.2024;23:30;/board/7;192.0.2.1\n"}
    options = {"course": "c1", "starts_on": "2024-09-16", "timezone": "America/New_York"}
    dataset.import_files(files, mapping=json.dumps(mapping), **options)
    assert dataset.read_rows("events", "student", "day", "activity") == [("s001", 1, "forum")]
    assert dataset.read_table("events")["time"].dt.hour().item() == 3
    assert dataset.read_table("events").columns == list(TABLES["events"].schema)
    with pytest.raises(ApiError, match=r"`mapping` is wrong at `table`"):
        dataset.import_files(files, mapping="table: clicks")


def test_the_profile_overrides_the_activity_mapping(api, dataset):
    dataset.import_files(
        {"events.csv": "course,student,day,activity\nc1,s001,0,forumng\nc1,s001,0,panopto"}
    )
    api.request("PATCH", f"{dataset.path}/profile", json={"activities": {"panopto": "video"}})
    assert [(a["activity"], a["common"]) for a in dataset.list_items("activities")] == [
        ("forumng", "forum"),
        ("panopto", "video"),
    ]


@pytest.mark.parametrize("limit", [{"max_rows": 1000}, {"max_unpacked_mb": 1}])
def test_an_import_over_a_size_limit_is_rejected(dataset, installation, limit):
    limited = AppContext(installation.settings.model_copy(update=limit))
    storage_prefix = f"{dataset.name}/upload"
    limited.storage.write(
        f"{storage_prefix}/0", gzip.compress((EVENTS + "c1,s001,1,a\n" * 10**5).encode())
    )
    with limited.begin_transaction() as db, pytest.raises(TooLargeError):
        uploads.import_files(
            db, dataset.name, storage_prefix, ["events.gz"], ImportOptions(), True, print
        )


def test_the_command_imports_a_directory(server, tmp_path, dataset):
    for name, text in (FILES | {"notes.txt": "Exported in May."}).items():
        (tmp_path / name).write_text(text)
    printed = server.run_cli("import", dataset.name, tmp_path).stdout
    assert "Skipped (notes.txt)" in printed
    assert len(dataset.read_table("events")) == 3
    posted = dataset.upsert_rows("enrolments", {"course": "c1", "student": "s003"})
    assert "Undo them first" in server.run_cli("undo", dataset.name, check=False).stderr
    dataset.undo_import(posted)
    server.run_cli("undo", dataset.name)
    assert dataset.read_table("events").is_empty()


def test_a_failed_command_names_the_option_and_leaves_no_dataset(api, server, tmp_path):
    name, file = make_unique_name("new"), tmp_path / "enrolments.csv"
    file.write_text("student\ns001\n")
    assert "Set --course." in server.run_cli("import", name, file, check=False).stderr
    assert name not in {row["name"] for row in api.get_items("/v1/datasets")}


def test_undo_withdraws_the_dependent_predictions(api, dataset):
    tables = generate(50, finished=2, running=1, length_days=28, running_day=20)
    api.upload_tables(dataset.name, tables)
    dataset.upsert_rows("aliases", {"student": "s0101", "kind": "moodle", "value": "1"})
    recipe = {"as_of_day": 20, "families": ["expert"], "algorithm": "linear"}
    for table, row, expected_courses in [
        ("students", {"student": "s0101", "entry": "other"}, {"SYN-2"}),
        ("aliases", {"student": "s0051", "kind": "moodle", "value": "1"}, set()),
        ("courses", {"course": "SYN-2", "timezone": "Asia/Tokyo"}, {"SYN-3"}),
    ]:
        # Each case needs a new model, since an identical scoring keeps its earlier time.
        report, model = dataset.upsert_rows(table, row), make_unique_name("model")
        api.run_job("/v1/models", recipe | {"name": model, "dataset": dataset.name})
        scoring = {"courses": ["SYN-2", "SYN-3"], "publish": True}
        api.run_job(f"/v1/models/{model}/scorings", scoring)
        dataset.undo_import(report)
        predictions = dataset.list_items("predictions")
        assert {row["course"] for row in predictions} == expected_courses, table


@pytest.mark.parametrize("order", [1, -1])
def test_a_daily_total_and_the_timed_clicks_in_it_count_once(course, order):
    header = "course,student,activity,resource,count"
    totals = f"{header},day\nc1,s001,forum,News,3,1\nc1,s001,forum,Help,1,1\n"
    clicks = f"{header},time\n" + "".join(
        f"c1,s001,forum,News,1,2024-09-{time}\n" for time in ("03 09:00", "03 10:00", "04 09:00")
    )
    for log in [totals, clicks, totals, clicks][::order]:
        course.import_files({"events.csv": log})
    counts = course.read_table("events").group_by("day", "resource").agg(pl.sum("count"))
    assert sorted(counts.rows()) == [(1, "Help", 1), (1, "News", 3), (2, "News", 1)]


@pytest.mark.parametrize(
    "saved",
    [
        lambda log: "\ufeff" + log,
        lambda log: log.replace(", ", ";"),
        lambda log: '"' + log.replace(", ", '"\t"') + '"',
        lambda log: log.replace(", ", ";") if log.startswith("3") else log,
    ],
)
def test_epm_files_saved_by_a_spreadsheet(dataset, saved):
    action = "1, Es_2_1, Deeds_Es_2_1, 16.10.2014 11:25:9, 16.10.2014 11:25:33, 0, 0, 0, 4, 0, 9, 2"
    labs = ",".join(f"Session {lab}" for lab in range(2, 7))
    report = dataset.import_files(
        {f"Session {lab}/1": saved(f"{lab}, {action}") for lab in (2, 3)}
        | {"intermediate_grades.csv": f"Student Id,{labs},Remarks,\n1,5.5,4,0,0,0,checked,\n"}
    )
    assert [file["rows"] for file in report["files"]] == [2, 1]
    assert dataset.read_rows("enrolments", "course", "score") == [("lab-2", 5.5), ("lab-3", 4)]
    assert dataset.read_rows("events", "activity", "duration") == [("Deeds", 24)] * 2


def test_a_utc_deadline_is_converted_to_the_course_time_zone(course):
    due = "assessment,due_date\na,2024-09-04T22:30:00Z\nb,2024-09-04 22:30\nc,2024-09-04\n"
    course.import_files({"assessments.csv": due}, course="c1")
    assert course.read_rows("assessments", "assessment", "due_day") == [
        ("a", 3),
        ("b", 2),
        ("c", 2),
    ]
