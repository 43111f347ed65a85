"""Ids that are equal as numbers."""

import pytest


@pytest.mark.parametrize(("first_id", "later_ids"), [("7", ["007"]), ("007", ["07", "7"])])
def test_added_zeros_or_two_spellings_in_one_import_are_new_students(dataset, first_id, later_ids):
    for ids in ([first_id], later_ids):
        dataset.upsert_rows(
            "enrolments", *({"course": "c1", "student": student} for student in ids)
        )
    assert sorted(dataset.read_table("enrolments")["student"]) == sorted([first_id, *later_ids])


def test_a_new_id_that_equals_an_alias_value_is_a_new_student(dataset):
    dataset.upsert_rows("students", {"student": "s1", "name": "Ann Lee"})
    dataset.upsert_rows("aliases", {"student": "s1", "kind": "moodle", "value": "17"})
    dataset.upsert_rows("students", {"student": "17", "name": "Bo Chan"})
    assert dataset.read_rows("students", "student", "name") == [
        ("17", "Bo Chan"),
        ("s1", "Ann Lee"),
    ]
