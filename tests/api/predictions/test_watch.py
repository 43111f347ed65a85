import polars as pl
import pytest

from tests.support.predictions.school import DAY, School, generate_tables
from tests.support.processes import wait_until

AS_OF_DAYS = [27, 34, 41]


def send_events(school, events):
    for batch in events.iter_slices(20_000):
        rows = batch.with_columns(pl.col("time").dt.to_string("iso:strict")).to_dicts()
        school.api.post(f"{school.url}/events", {"events": rows})


def list_model_names(school):
    return {model["name"] for model in school.api.get_items("/v1/models", dataset=school.dataset)}


def test_a_watch_publishes_every_week_and_follows_new_events(server, api):
    late = (pl.col("course") == "SYN-3") & (pl.col("day") > 34)
    school = School(api, generate_tables() | {"events": generate_tables()["events"].filter(~late)})
    school.model = school.train_model()
    watch = f"{school.url}/courses/SYN-3/watch"

    def list_published_days():
        return sorted(
            row["as_of_day"]
            for row in school.list_published(student="s0161", course="SYN-3", history=True)
        )

    result = api.run_job(watch, {"like": school.model, "first_week": 4, "every_minutes": 0.01})
    assert (result["published_weeks"], list_published_days()) == ([4, 5], AS_OF_DAYS[:2])
    assert "no recent events" in api.get(watch)["problems"][0]
    published_before = school.list_published(as_of_day=34, history=True)

    send_events(school, generate_tables()["events"].filter(late))
    wait_until(lambda: list_published_days() == AS_OF_DAYS and not api.get(watch)["problems"])
    assert school.list_published(as_of_day=34, history=True) == published_before
    school.score_courses(["SYN-3"], publish=False)
    assert [(row["student"], row["risk"]) for row in school.list_published()] == [
        (row["student"], pytest.approx(row["risk"])) for row in school.list_predictions()
    ]
    history = school.build_lookup_url("SYN-3", "s0161", "history")
    assert [point["week"] for point in api.get(history, format="vega-lite")["data"]["values"]] == [
        4,
        5,
        6,
    ]

    options = ["--like", school.model, "--first-week", 4]
    assert "4, 5, 6" in server.run_cli("watch", "start", school.dataset, "SYN-4", *options).stdout
    weekly = {f"{school.dataset}-week-{week}" for week in (4, 5, 6)}
    assert list_model_names(school) == {school.model, *weekly}
    api.delete(watch)
    assert [row["course"] for row in api.get_items(f"{school.url}/watches")] == ["SYN-4"]
    assert api.get(school.build_lookup_url("SYN-3", "s0161"))["as_of_day"] == DAY
    api.delete(f"{school.url}/courses/SYN-4/publication")
    assert api.get_items(f"{school.url}/watches") == school.list_published(course="SYN-4") == []


def test_a_watch_skips_a_holiday_and_rescores_after_late_exports(api):
    """Week 3 is a holiday. The first export lacks week 5's last two days."""
    events, day, watched = generate_tables()["events"], pl.col("day"), pl.col("course") == "SYN-3"
    first = events.filter(~watched | ((day <= 32) & ~day.is_between(14, 20)))
    school = School(api, generate_tables() | {"events": first})
    school.model = school.train_model()
    watch = f"{school.url}/courses/SYN-3/watch"

    def list_published_days():
        return {(row["as_of_day"], row["last_event_day"]) for row in school.list_published()}

    result = api.run_job(watch, {"like": school.model, "first_week": 3})
    assert (result["published_weeks"], result["break_weeks"]) == ([4, 5], [3])
    (problem,) = api.get(watch)["problems"]
    assert problem.startswith("Week 6: ") and list_published_days() == {(34, 32)}
    assert list_model_names(school) == {
        school.model,
        *(f"{school.dataset}-week-{n}" for n in (4, 5)),
    }

    send_events(school, events.filter(watched, day.is_between(33, 34)))
    api.run_job(watch, {"like": school.model, "first_week": 5})
    assert list_published_days() == {(34, 34)}

    api.run_job(watch, {"like": school.model, "first_week": 5, "train_courses": ["SYN-1"]})
    assert {row["model"] for row in school.list_published()} == {f"{school.dataset}-week-5.2"}


def test_a_watch_reports_deleted_training_courses(api):
    school = School(api, generate_tables())
    watch = f"{school.url}/courses/SYN-3/watch"
    api.run_job(watch, {"like": school.train_model(), "first_week": 6, "every_minutes": 0.01})
    for course in ("SYN-1", "SYN-2"):
        api.delete(f"{school.url}/courses/{course}")
    wait_until(lambda: "no finished course" in str(api.get(watch)["problems"]))
    api.delete(watch)


@pytest.mark.parametrize(
    ("course", "options", "status"),
    [
        ("SYN-1", {}, 409),
        ("SYN-9", {}, 404),
        ("SYN-3", {"like": "nothing"}, 404),
        ("SYN-3", {"train_courses": ["SYN-4"]}, 422),
    ],
)
def test_an_invalid_watch_is_rejected(school, course, options, status):
    reply = school.api.http.post(f"{school.url}/courses/{course}/watch", json=options)
    assert reply.status_code == status
    assert school.api.get_items(f"{school.url}/watches") == []
