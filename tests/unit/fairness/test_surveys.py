import numpy as np
import polars as pl
import pytest

from tellwhy.core.errors import InvalidInputError
from tellwhy.datasets.parsing.sheets import read_sheet
from tellwhy.fairness.analyses import surveys
from tellwhy.fairness.schemas import SurveyRequest


def score_csv(text, **options):
    sheet = read_sheet(text.encode(), "survey.csv")
    students = sheet.read_text("student").replace("unmatched", None)
    return surveys.score_survey(sheet, students, SurveyRequest(**options))


def compute_totals(text, **options):
    return dict(score_csv(text, **options).scores["student", "score"].rows())


def test_words_count_as_ratings_and_free_text_does_not():
    text = "student,q1,q2,comment\na,Strongly agree,2,fine\nb,disagree,3,No\nc,Agree,1,hard\n"
    assert compute_totals(text) == {"a": 7, "b": 5, "c": 5}


def test_a_blank_is_not_a_zero():
    result = score_csv("student,q1,q2,q3\na,4,,2\nb,5,,\nc,1,1,1\n")
    assert dict(result.scores["student", "score"].rows()) == {"a": 9, "c": 3}
    assert result.report["too_few_answers"] == 1


def test_a_reversed_item_is_mirrored_on_the_scale():
    assert compute_totals("student,q1,Q 2\na,5,1\nb,1,4\n", reverse=["Q 2"]) == {"a": 10, "b": 3}


def test_unmatched_and_duplicate_rows_are_reported():
    report = score_csv("student,q1,q2\na,1,2\nunmatched,1,1\na,1,2\na,,\nb,3,3\n").report
    assert (report["students"], report["repeated_rows"]) == (2, 1)
    assert report["first_unknown_rows"] == [3]


def test_reliability_is_cronbachs_alpha():
    answers = np.random.default_rng(0).integers(0, 3, (50, 3)).cumsum(axis=1)
    frame = pl.DataFrame(answers).with_row_index("student")
    covariance = np.cov(answers.T)
    alpha = 1.5 * (1 - covariance.trace() / covariance.sum())
    assert score_csv(frame.write_csv()).report["cronbach_alpha"] == pytest.approx(alpha, abs=1e-3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("student,q1,age\na,1,19\nb,2,22\n", "row 2: `age`.*Name the items"),
        ("student,q1\na,1\nb,2\nc,tree\n", "row 4.*not a number"),
        ("student,q1\na,1\nb,2\na,3\n", "conflicting responses"),
        ("student,q1\nunmatched,1\n", "Import the students first"),
        ("student,comment\na,fine\n", "no column of ratings"),
        ("name,q1\na,1\n", "Set `student_column`"),
    ],
)
def test_invalid_survey_is_rejected(text, message):
    with pytest.raises(InvalidInputError, match=message):
        score_csv(text)
