import random
import re
from statistics import fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tellwhy.advising.stories.formatting import Clause, build_sentence
from tellwhy.advising.stories.prediction import describe_prediction
from tellwhy.advising.stories.student import build_student_story
from tellwhy.core.errors import InvalidInputError
from tests.support.advising.records import (
    build_course_timelines,
    build_degree_timelines,
    format_semester,
)
from tests.support.advising.story_oracle import SourceRecords, StoryOracle

PROPERTY_SETTINGS = settings(max_examples=40, deadline=None, derandomize=True)
FORBIDDEN_PATTERN = re.compile(
    r"\b(he|she|his|her|him|lazy|poor|weak|bad|good|struggl\w+|fail\w*|because|None|nan)\b", re.I
)
POINTS = dict(zip("ABCDF", [4, 3, 2, 1, 0], strict=True))


def generate_degrees(rng, size):
    """Generate records with gaps, summers, missing values, single terms and post-degree terms."""
    students, periods, letters, terms, grades = {}, {}, {}, [], []
    for student in (f"s{n}" for n in range(size)):
        start, level = rng.randrange(3), rng.uniform(1.5, 3.8)
        times = [start] + [
            t for t in range(start + 1, start + rng.randrange(1, 9)) if rng.random() < 0.8
        ]
        summers = [t + 0.5 for t in times if t % 2 and rng.random() < 0.3]
        outcome = rng.choice(["pass", "pass", "pass", "fail", None])
        last = rng.choice(times[-2:]) if outcome == "pass" else 99
        students[student] = {
            "student": student,
            "outcome": outcome,
            "outcome_term": format_semester(last) if outcome == "pass" else None,
            "sex": rng.choice(["Female", "Male", None]),
        }
        periods[student], letters[student] = [], []
        for time in sorted(times + summers):
            term = f"{2011 + int(time) // 2}-summer" if time % 1 else format_semester(time)
            gpa = round(min(4, max(0, rng.gauss(level, 0.5))), 2)
            row = {
                "gpa": gpa if rng.random() < 0.85 else None,
                "credits": rng.choice([1.0, 6.0, 12.0, 15.0, 15.0, 15.0, None]),
                "programme": rng.choice(["Biology"] * 8 + ["History", None]),
            }
            taken = [
                (rng.randint(1, 4), rng.choice([*"AABBCDF", "W", "CR"]))
                for _ in range(rng.randrange(4))
            ]
            terms.append({"student": student, "term": term, **row})
            grades += [
                {"student": student, "term": term, "course": f"MATH {digit}0{n}", "grade": grade}
                for n, (digit, grade) in enumerate(taken)
            ]
            if time > last:
                continue
            points = [POINTS[grade] for _, grade in taken if grade in POINTS]
            if taken:
                row |= {"progression": fmean(digit for digit, _ in taken), "courses": len(taken)}
            if points:
                row |= {"grade_points": fmean(points), "low_grades": sum(p < 2 for p in points)}
            step = None if time % 1 else time - start
            periods[student].append({"period": term, "time": time, "step": step, **row})
            letters[student] += [grade for _, grade in taken]
    # One long record fixes the calendar, also where the cohort is a single student.
    terms += [
        {"student": "t", "term": format_semester(t), "gpa": None, "credits": None}
        for t in range(12)
    ]
    return build_degree_timelines(terms, students.values(), grades), SourceRecords(
        students, periods, letters
    )


def generate_course(rng, size):
    students, periods, events, submissions = {}, {}, [], []
    last_day = rng.choice([3, 13, 40, 69])
    for student in (f"s{n}" for n in range(size)):
        joined, left = rng.choice([None, -5, -5, 10]), rng.choice([None] * 5 + [-2, 5, 30])
        outcome = "fail" if left is not None else rng.choice(["pass", "pass", "pass", "fail"])
        students[student] = {
            "student": student,
            "joined_day": joined,
            "left_day": left,
            "outcome": outcome,
        }
        activity_rates, change_day = (
            [rng.choice([0, 0.2, 0.8]) for _ in range(2)],
            rng.randrange(60),
        )
        clicks = {
            day: rng.randint(1, 9)
            for day in range(-3, 75)
            if rng.random() < activity_rates[day > change_day]
        }
        scores = {
            day: rng.choice([*[None] * 9, *range(101)])
            for day in range(4, 75, 14)
            if rng.random() < 0.8
        }
        events += [
            {"student": student, "day": d, "activity": "forum", "count": n}
            for d, n in clicks.items()
        ]
        submissions += [
            {"student": student, "assessment": f"a{d}", "submitted_day": d, "score": s}
            for d, s in scores.items()
        ]
        enrolled = range(max(joined or 0, 0), min(last_day + 1, 99 if left is None else left))
        periods[student] = []
        for week in sorted({day // 7 for day in enrolled}):
            days = [day for day in enrolled if day // 7 == week]
            actions = sum(clicks.get(day, 0) for day in days)
            periods[student].append(
                {
                    "period": str(week + 1),
                    "step": week if len(days) == min(7, last_day + 1) else None,
                    "actions": actions,
                    "actions:forum": actions,
                    "active_days": sum(day in clicks for day in days),
                    "submissions": sum(day in scores for day in days),
                    "score": next((scores[day] for day in days if day in scores), None),
                }
            )
    return build_course_timelines(students.values(), events, submissions, last_day), SourceRecords(
        students, periods, {}
    )


@pytest.mark.parametrize("generate_records", [generate_degrees, generate_course])
def test_every_number_comparison_and_direction_is_true_of_the_data(generate_records):
    fact_types = set()

    @PROPERTY_SETTINGS
    @given(st.integers(0, 10_000), st.sampled_from([1, 8, 60, 60]))
    def check_stories(seed, size):
        rng = random.Random(seed)
        timelines, records = generate_records(rng, size)
        available = [*timelines.measures, *timelines.attributes]
        for student in list(records.students)[:8]:
            selected = rng.sample(available, min(len(available), rng.randrange(4)))
            story = build_student_story(timelines, student, selected)
            oracle = StoryOracle(records, student)
            for sentence in story.sentences:
                oracle.check_sentence(sentence)
            fact_types.update(
                fact["fact"] for sentence in story.sentences for fact in sentence.facts
            )
            assert not FORBIDDEN_PATTERN.search(story.text)
            assert "sex" in selected or not re.search("sex|Male|Female", story.text)
            parts = [sentence.part for sentence in story.sentences]
            assert parts == sorted(
                parts, key=["background", "periods", "comparison", "outcome"].index
            )
            assert len({sentence.text for sentence in story.sentences}) == len(parts)

    check_stories()
    expected_types = {
        generate_degrees: {"gap", "move", "drift", "run", "steady", "low_grades", "grade_floor"},
        generate_course: {"silence", "shift", "average", "total", "withdrawal"},
    }
    assert fact_types >= expected_types[generate_records] | {
        "change",
        "latest",
        "unusual",
        "peers",
        "difference",
        "absent",
    }


def test_the_oracle_detects_a_false_number_or_direction():
    timelines, records = generate_degrees(random.Random(1), 60)
    student, sentence = next(
        (student, sentence)
        for student in records.students
        for sentence in build_student_story(timelines, student, ["gpa"]).sentences
        if "GPA fell from" in sentence.text
    )
    for wrong in (
        sentence.text.replace("fell", "rose"),
        re.sub(r"\d\.\d\d", "9.99", sentence.text),
    ):
        with pytest.raises(AssertionError):
            StoryOracle(records, student).check_sentence(
                sentence.model_copy(update={"text": wrong})
            )


def build_single_student(gpas, grades=""):
    terms = [
        {"student": "s1", "term": format_semester(i), "gpa": gpa, "credits": 15.0}
        for i, gpa in enumerate(gpas)
    ]
    taken = [
        {"student": "s1", "term": format_semester(0), "course": f"BIO 10{i}", "grade": grade}
        for i, grade in enumerate(grades)
    ]
    return build_degree_timelines(terms, [{"student": "s1", "disability": "Y"}], taken)


def test_a_story_depends_on_the_selected_features():
    timelines = build_single_student([3.5, 3.4, 1.8, 3.1])
    by_gpa = build_student_story(timelines, "s1", ["gpa"]).text
    by_credits = build_student_story(timelines, "s1", ["credits", "disability"]).text
    assert "In fall 2011, their GPA fell from 3.40 to 1.80." in by_gpa
    assert "credit" not in by_gpa
    assert "disability" not in by_gpa
    assert "stayed at 15" in by_credits
    assert "disability as “Y”" in by_credits
    assert "GPA" not in by_credits


def test_similar_grades_merge_into_one_sentence():
    text = build_student_story(build_single_student([3.5], "ABABW"), "s1", []).text
    assert "They kept all 4 grades at B or above, and 1 other course (W) carried no" in text


def test_a_sensitive_reason_appears_only_if_its_attribute_is_selected():
    shared_fields = {"missing_work": [], "direction": "raises", "contribution": 0.4}
    reasons = [
        {
            "name": "d",
            "topic": "attribute:disability",
            "description": "Whether their disability is “Y”",
            "unit": "yes or no",
            "value": 1,
            "typical": 0,
            **shared_fields,
        },
        {
            "name": "a",
            "topic": "effort",
            "description": "Number of active days",
            "unit": "days",
            "value": 2,
            "typical": 7,
            **shared_fields,
        },
    ]
    prediction = {
        "id": 1,
        "course": "C",
        "as_of_day": 55,
        "risk": 0.724,
        "score": None,
        "at_risk": True,
        "reasons": reasons,
    }
    unselected, selected = (
        " ".join(s.text for s in describe_prediction(prediction, hidden_attributes))
        for hidden_attributes in (["disability"], [])
    )
    assert "not passing C at 72%" in unselected
    assert (
        "raises that estimate is the number of active days: 2, against a typical 7." in unselected
    )
    assert "disability" not in unselected
    assert "whether their disability is “Y”: yes, unlike most of the class. Another is" in selected


def test_grades_without_a_letter_are_reported_as_points():
    taken = [
        {
            "student": "s1",
            "term": format_semester(0),
            "course": f"C{n}",
            "grade": None,
            "points": points,
        }
        for n, points in enumerate([3.0, 2.5])
    ]
    text = build_student_story(
        build_degree_timelines([], grades=taken), "s1", ["grade_points"]
    ).text
    assert "They kept both grades at 2.5 grade points or above." in text


def test_a_holiday_is_not_reported_as_inactivity():
    """All but s2 are inactive in weeks 4 to 6 and from week 11, and s1 also in weeks 8 and 9."""
    inactive_weeks = {f"s{n}": {3, 4, 5, 10, 11} for n in range(12)}
    inactive_weeks["s1"] |= {7, 8}
    inactive_weeks["s2"] = set()
    events = [
        {"student": student, "day": 7 * week, "activity": "forum", "count": 1}
        for student, weeks in inactive_weeks.items()
        for week in set(range(12)) - weeks
    ]
    timelines = build_course_timelines(
        [{"student": student} for student in inactive_weeks], events, last_day=83
    )
    assert "No activity" not in build_student_story(timelines, "s0", []).text
    assert (
        "No activity was logged from week 8 to week 9."
        in build_student_story(timelines, "s1", []).text
    )


def test_no_submission_is_reported_even_with_a_single_assessment():
    students = [{"student": f"s{n}"} for n in range(12)]
    submissions = [row | {"assessment": "a", "submitted_day": 20} for row in students[1:]]
    text = build_student_story(
        build_course_timelines(students, submissions=submissions), "s0", ["submissions"]
    ).text
    assert "No submission was logged from week 1 to week 8." in text


def test_one_active_day_in_a_long_course_is_not_rounded_to_zero():
    event = {"student": "s1", "day": 3, "activity": "forum", "count": 1}
    text = build_student_story(
        build_course_timelines([{"student": "s1"}], [event], last_day=265), "s1", []
    ).text
    assert "They had 1 active day in all." in text


def test_a_verb_is_omitted_only_if_every_clause_shares_it():
    def join_clauses(*texts):
        return build_sentence(
            "periods", *(Clause(text, "x") for text in texts), opening="They"
        ).text

    assert join_clauses("had a", "had b") == "They had a and b."
    assert join_clauses("had a", "took b", "had c") == "They had a, took b and had c."


def test_a_lab_of_one_day_is_compared_with_the_class():
    events = [
        {"student": f"s{n}", "day": 0, "activity": "quiz", "count": 10 + n} for n in range(11)
    ]
    lab = build_course_timelines(
        [{"student": event["student"]} for event in events], events, last_day=0
    )
    assert "20 actions (above the class median of 15)" in build_student_story(lab, "s10", []).text


def test_an_unknown_feature_is_rejected_with_the_valid_names():
    with pytest.raises(InvalidInputError, match=r"`height`.*Use any of: gpa, credits, disability"):
        build_student_story(build_single_student([3.0]), "s1", ["height"])
