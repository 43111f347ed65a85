import pytest

from tellwhy.datasets.missing_data.unlinked import AccountActivity, find_unlinked_students


@pytest.mark.parametrize(
    ("logged_name", "expected"),
    [
        ("RUIZ DIAZ, Jose", ["s1"]),
        ("José Ruiz-Díaz", ["s1"]),
        ("Ann Lee", []),
    ],
)
def test_an_unmatched_name_ignores_case_order_accents_and_hyphens(logged_name, expected):
    student = AccountActivity("s1", "José Ruiz-Díaz", event_count=1, first_day=0, last_day=20)
    account = AccountActivity("moodle:7", logged_name, event_count=50, first_day=0, last_day=20)
    assert list(find_unlinked_students([student], [account], as_of_day=20)) == expected
