import unicodedata

import pytest

from tellwhy.datasets.redaction import Redactor

REDACTOR = Redactor(["Zoë O'Day", "王伟"], ["ab12", "7", "zoe@x.org"])


@pytest.mark.parametrize(
    ("file_name", "expected"),
    [
        ("marks Zoë O'Day.csv", "marks [erased].csv"),
        (unicodedata.normalize("NFD", "Zoë O'Day.csv"), "[erased].csv"),
        ("all.zip/ODAY_ZOE_2026.csv", "all.zip/[erased]_2026.csv"),
        ("MarksZoeODayFinal.csv", "Marks[erased]Final.csv"),
        ("zoe%20o-day.csv", "[erased].csv"),
        ("for zoe.xlsx (Sheet1)", "for [erased].xlsx (Sheet1)"),
        ("王伟成绩.csv", "[erased]成绩.csv"),
        ("ab12_ZOE@x.org.csv", "[erased]_[erased].csv"),
        ("Session 2/7", "Session 2/[erased]"),
        ("AB12 ab123 Zoey Monday 17.csv", "AB12 ab123 Zoey Monday 17.csv"),
    ],
)
def test_only_the_students_name_and_ids_are_redacted_in_a_file_name(file_name, expected):
    assert REDACTOR.redact_input(file_name) == expected


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (
            'zoe.csv, row 7: `day` is "O\'Day, Zoë", which is not a day.',
            '[erased].csv, row 7: `day` is "[erased]", which is not a day.',
        ),
        ("a.csv, row 7: `student` is '7'.", "a.csv, row 7: `student` is '[erased]'."),
        ("Unknown columns: Zoë O'Day, ab12.", "Unknown columns: [erased], [erased]."),
    ],
)
def test_redaction_keeps_message_text_and_row_numbers(message, expected):
    assert REDACTOR.redact_message(message) == expected
