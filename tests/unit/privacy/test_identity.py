"""Export and erasure affect exactly one student."""

import hmac

import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tellwhy.access.orm import Tombstone
from tellwhy.access.secrets import get_shared_secret
from tellwhy.core.errors import NotFoundError

# They differ only in case, leading zeros or separators, or look like an alias.
IDS = ["7", "007", "1001", "01001", "ab12", "AB12", "a@x.org", "A@x.org", "moodle:7", "Ann Lee"]
ALIAS_KEYS = [(kind, value) for kind in ("moodle", "xapi", "sis") for value in IDS[:6]]
ALIAS_KEYS += [("email", "a@x.org"), ("email", "b@x.org")]
LOGGED_IDS = [*IDS, "07", "1,001", "b@x.org", "xapi:https://x.org|7", "name:c1|Ann Lee"]
LOGGED_IDS += [f"{kind}:{value}" for kind, value in ALIAS_KEYS]
TABLES = ("students", "aliases", "enrolments", "submissions", "events")


@st.composite
def draw_roster(draw):
    """Return student ids, of which the first is erased, and the owner of each alias."""
    students = draw(st.lists(st.sampled_from(IDS), min_size=2, max_size=5, unique=True))
    owners = st.dictionaries(st.sampled_from(ALIAS_KEYS), st.sampled_from(students), max_size=6)
    return students, draw(owners)


@settings(max_examples=20)
@given(draw_roster())
@example((["1001", "ab12"], {("moodle", "1001"): "ab12"}))
@example((["ab12", "AB12"], {}))
@example((["7", "007"], {}))
@example((["007", "7"], {}))
@example((["A@x.org", "a@x.org"], {}))
@example((["7", "a@x.org", "moodle:7"], {("email", "a@x.org"): "7", ("moodle", "7"): "7"}))
@example((["7", "1001"], {("moodle", "01001"): "7"}))
@example((["moodle:7", "ab12"], {("moodle", "7"): "ab12"}))
def test_erasing_one_student_never_changes_the_rows_of_another(create_local_dataset, drawn):
    (erased_id, *other_ids), owners = drawn
    dataset, students = create_local_dataset(), drawn[0]
    dataset.import_tables(
        students=[{"student": s, "name": "Ann Lee"} for s in students],
        aliases=[{"student": s, "kind": k, "value": v} for (k, v), s in owners.items()],
        enrolments=[{"course": "c1", "student": s} for s in students],
        submissions=[
            {"course": "c1", "student": s, "assessment": "a", "submitted_day": 1} for s in students
        ],
    )
    dataset.send_events(*LOGGED_IDS)
    expected = {t: dataset.read_table(t).filter(pl.col("student") != erased_id) for t in TABLES}
    exported = dataset.export_student(erased_id)
    assert {row["student"] for rows in exported.values() for row in rows}.isdisjoint(other_ids)

    assert dataset.erase_student(erased_id).result["rows_erased"] >= 4
    assert dataset.erase_student(erased_id).result == {"rows_erased": 0}

    for table, rows in expected.items():
        assert dataset.read_table(table).sort(pl.all()).equals(rows.sort(pl.all())), table
    with pytest.raises(NotFoundError):
        dataset.export_student(erased_id)
    # The same events again double the others' events, and add none for the erased student.
    dataset.send_events(*LOGGED_IDS)
    event_owners = dataset.read_table("events")["student"]
    assert sorted(event_owners) == sorted(expected["events"]["student"].to_list() * 2)


@pytest.mark.parametrize("identifier", ["7", "AB12", "1001", "canvas:ab12", "Ann Lee"])
def test_a_similar_identifier_matches_no_student(local_dataset, identifier):
    local_dataset.enrol("007", "ab12")
    local_dataset.import_tables(
        students=[{"student": "ab12", "name": "Ann Lee"}],
        aliases=[{"student": "ab12", "kind": "moodle", "value": "1001"}],
    )
    local_dataset.send_events("7", "1001", "canvas:ab12")
    with pytest.raises(NotFoundError):
        local_dataset.export_student(identifier)
    assert "no such student" in local_dataset.erase_student(identifier).error
    assert sorted(local_dataset.read_table("events")["student"]) == ["007", "ab12", "ab12"]


@pytest.mark.parametrize("identifier", ["s1", "moodle:17", "Ann@Example.org", "xapi:https://x|ann"])
def test_an_exact_identifier_erases_every_spelling(local_dataset, identifier):
    local_dataset.enrol("s1", "s2")
    local_dataset.import_tables(
        students=[{"student": "s1", "email": "ann@example.org"}],
        aliases={"student": ["s1", "s1"], "kind": ["moodle", "xapi"], "value": ["17", "ann"]},
        submissions=[{"course": "c1", "student": "17", "assessment": "a", "submitted_day": 1}],
    )
    local_dataset.send_events("s1", "ANN@example.org", "xapi:https://x|17", "s2")
    exported = local_dataset.export_student(identifier)
    assert (len(exported["inbox"]), len(exported["submissions"])) == (3, 1)
    assert local_dataset.erase_student(identifier).state == "succeeded"
    for spelling in ("s1", "17", "ANN@example.org", "xapi:https://x|17"):
        with pytest.raises(NotFoundError):
            local_dataset.export_student(spelling)


def test_a_similar_number_outside_the_students_courses_is_not_erased(local_dataset):
    local_dataset.enrol("007")
    local_dataset.enrol("s2", course="c2")
    local_dataset.send_events("7", course="c2")
    local_dataset.erase_student("007")
    local_dataset.enrol("7", course="c2")
    assert local_dataset.read_table("events").select("course", "student").rows() == [("c2", "7")]


def test_a_student_who_shared_an_erased_email_is_still_updated(local_dataset):
    for student in ("s2", "s1"):
        local_dataset.import_tables(students=[{"student": student, "email": "family@x.org"}])
    local_dataset.erase_student("family@x.org")
    rows = [{"student": s, "name": "Bo Lee", "email": "family@x.org"} for s in ("s2", "new")]
    local_dataset.import_tables(students=rows)
    assert local_dataset.erase_student("family@x.org").result == {"rows_erased": 0}
    assert local_dataset.read_table("students").select("student", "name").rows() == [
        ("s2", "Bo Lee")
    ]


def test_a_new_id_may_differ_from_an_erased_id_only_in_case(local_dataset):
    local_dataset.enrol("ab12")
    local_dataset.erase_student("ab12")
    local_dataset.enrol("ab12", "AB12")
    assert local_dataset.read_table("enrolments")["student"].to_list() == ["AB12"]


@pytest.mark.parametrize(("erased_id", "other_id"), [("ab12", "AB12"), ("AB12", "ab12")])
def test_a_case_folded_tombstone_still_applies(local_dataset, erased_id, other_id):
    local_dataset.enrol(other_id)
    with local_dataset.context.begin_transaction() as db:
        key = get_shared_secret(db, "tombstones").encode()
        for text in (b"ab12", b"email:ann@x.org", b"moodle:17"):
            digest = hmac.digest(key, text, "sha256").hex()
            db.add(Tombstone(dataset=local_dataset.name, digest=digest))
    local_dataset.enrol(erased_id)
    assert local_dataset.send_events(erased_id, "Ann@x.org", "xapi:https://x|17").erased == 3
    assert local_dataset.send_events(other_id).accepted == 1
    assert local_dataset.erase_student(erased_id).result == {"rows_erased": 0}
    assert local_dataset.read_table("enrolments")["student"].to_list() == [other_id]
