import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tellwhy.datasets.parsing.sheets import read_sheet
from tellwhy.datasets.parsing.summary_rows import count_summary_rows

RECORDS = ["id;name;score", "501;Ada Moss;80", "502;Ben Ito;30", "503;Cleo Vance;40"]


def count_rows(*lines, **options):
    frame = read_sheet("\n".join([*lines, ""]).encode(), "f.csv").frame
    return count_summary_rows(frame, ["id", "name"], **options)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (["Yhteensä;;150"], 1),
        ([";Genel Toplam;150"], 1),
        (["合計;;150", "", "平均;;50,0"], 2),
        ([";Mediaani;40"], 1),
        ([";Laveste;30", ";Højeste;80", ";Spredning;26,46", ";Antal;3"], 4),
        ([";;150"], 1),
        (["Grand Total;;97"], 1),
        ([";Dev Rao;50"], 0),
        ([";Sukarno;77"], 0),
        (["504;Median;40"], 0),
        (["504;;50"], 0),
        (["guest;Dev Rao;150"], 0),
        ([";Dev Rao;50", "Summa;;200"], 1),
    ],
)
def test_trailing_rows(rows, expected):
    assert count_rows(*RECORDS, *rows) == expected


@given(
    scores=st.lists(st.integers(1, 100), min_size=3, max_size=15),
    aggregate=st.sampled_from([sum, statistics.mean, statistics.median, min, max]),
    label=st.sampled_from(["Razem", "Итого", "Nota media", "المجموع"]),
)
def test_aggregate_is_a_summary_with_any_label(scores, aggregate, label):
    records = [f"s{index};Ada Moss;{score}" for index, score in enumerate(scores)]
    assert count_rows(RECORDS[0], *records, f"{label};;{aggregate(scores):.1f}") == 1
    assert count_rows(RECORDS[0], *records, f"s99;;{aggregate(scores):.1f}") == 0


@pytest.mark.parametrize("scores", [(0, 0, 0, 0), (60, 40, 50, 50), (0, 30, 40, 70)])
def test_last_student_may_equal_an_aggregate(scores):
    for names in (["ada", "ben", "cleo", "dev"], ["Ada Moss", "Ben Ito", "Cleo Li", "Dev Rao"]):
        assert count_rows("name;score", *map("{};{}".format, names, scores, strict=True)) == 0


def test_exam_may_weigh_as_much_as_all_coursework():
    rows = ["name;weight", "Essay 1;20", "Essay 2;30", "Essay 3;50", "Exam;100"]
    assert count_rows(*rows, free_text=True) == 0
