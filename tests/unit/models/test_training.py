"""The training pipeline, without a server."""

from functools import cache

import numpy as np
import polars as pl
import pytest

from tellwhy.core.errors import InvalidInputError
from tellwhy.datasets.synthetic import PROFILE, generate
from tellwhy.jobs.progress import Progress
from tellwhy.models.matrices import matrix_of
from tellwhy.models.recipe import Recipe
from tellwhy.models.training.candidates import screen_candidates
from tellwhy.models.training.feature_source import LocalFeatureSource
from tellwhy.models.training.pipeline import train_model
from tellwhy.models.training.training_set import split_rows
from tests.support.snapshots import take_single_snapshot

DAY = 34
TABLES = generate(100, finished=3, running=0)
SPLIT = {"train_courses": ["SYN-1", "SYN-2"], "test_courses": ["SYN-3"]}


@cache
def get_snapshot(course):
    return take_snapshot(course, TABLES)


def take_snapshot(course, tables):
    return take_single_snapshot(tables, course, DAY, PROFILE)


def build_recipe(**options):
    recipe = {"dataset": "d", "as_of_day": DAY, "target": "outcome", "families": ["expert"]}
    return Recipe(**recipe | SPLIT | {"algorithm": "linear"} | options)


def run_pipeline(tables=TABLES, progress=None, **options):
    recipe = build_recipe(**options)

    def load_snapshots(courses):
        return [
            take_single_snapshot(tables, course, DAY, PROFILE, 14, recipe.attributes)
            for course in courses
        ]

    source = LocalFeatureSource(PROFILE, load_snapshots)
    progress = progress or Progress(lambda stage, fraction: None)
    result = train_model("m", recipe, tables["enrolments"], source, progress)
    return result, result.card


def modify_tables(table, *columns, **named_columns):
    return TABLES | {table: TABLES[table].with_columns(*columns, **named_columns)}


@pytest.fixture(scope="module")
def default_training():
    return run_pipeline(algorithm="default")


@pytest.fixture(scope="module")
def linear_training():
    """Return the result, the card, and the progress fractions in the subrange 0.5 to 0.75."""
    fractions = []
    progress = Progress(lambda _, fraction: fractions.append(fraction)).get_subrange(0.5, 0.75)
    return *run_pipeline(progress=progress), fractions


def test_held_out_outcomes_do_not_affect_the_model(linear_training):
    tested = pl.col("course") == "SYN-3"
    flipped = pl.col("outcome").replace({"pass": "fail", "fail": "pass"})
    other = modify_tables("enrolments", outcome=pl.when(tested).then(flipped).otherwise("outcome"))
    (first, card, _), (second, flipped_card) = linear_training, run_pipeline(other)
    assert first.rows["prediction"].equals(second.rows["prediction"])
    assert card.threshold == flipped_card.threshold
    assert flipped_card.metrics["auc"] == pytest.approx(1 - card.metrics["auc"])
    assert (card.beats_baseline, flipped_card.beats_baseline) == (True, False)


def test_training_prediction_is_independent_of_the_students_label():
    student = get_snapshot("SYN-1").students.join(
        TABLES["enrolments"].drop_nulls("score"), "student"
    )
    is_student = pl.col("student") == student[0, "student"]
    scores = [TABLES, modify_tables("enrolments", pl.col("score") - 500 * is_student)]
    first, second = (run_pipeline(tables, target="score")[0].model for tables in scores)
    matrices = [matrix_of([get_snapshot("SYN-1")], model.features) for model in (first, second)]
    has_changed = first.predict(matrices[0]) != second.predict(matrices[1])
    assert not has_changed[matrices[0].select(is_student).to_series().to_numpy()].any()
    assert has_changed.mean() > 0.5


def test_cross_validation_finds_nothing_in_shuffled_outcomes():
    """Screening thousands of candidates outside the folds would leak the labels."""
    shuffled = modify_tables("enrolments", pl.col("outcome").shuffle(0))
    _, card = run_pipeline(
        shuffled, train_courses=["SYN-1"], test_courses=None, families=["tsfresh"]
    )
    assert card.screening[0].candidates > 1000
    assert card.metrics["auc"] < 0.65
    assert not card.beats_baseline
    assert "does not clearly beat" in card.verdict


def test_single_course_is_cross_validated():
    result, card = run_pipeline(train_courses=["SYN-1"], test_courses=None)
    assert card.evaluation.method == "cross-validation"
    assert card.evaluation.enrolments == get_snapshot("SYN-1").students.height
    assert card.intervals["auc"][0] < card.metrics["auc"] < card.intervals["auc"][1]
    explained = result.model.explain(matrix_of([get_snapshot("SYN-1")], result.model.features))
    assert explained.out_of_fold.all()
    assert explained.prediction == pytest.approx(result.rows["prediction"].to_numpy())


def test_student_is_in_only_one_part_and_fold():
    ids = [get_snapshot(course).students["student"][:20] for course in ("SYN-1", "SYN-2", "SYN-3")]
    same = pl.col("student").replace(pl.concat(ids[1:]), pl.concat([ids[0]] * 2))
    tables = {
        name: TABLES[name].with_columns(same) for name in ("enrolments", "events", "submissions")
    }
    result, card = run_pipeline(TABLES | tables)
    assert card.evaluation.seen_in_training == 20
    counts = result.rows.group_by("student").agg(pl.n_unique("part", "fold"), pl.len())
    assert counts.drop("student").max().row(0) == (1, 1, 2)


def test_a_returning_student_is_scored_like_a_new_one(default_training):
    trained = default_training[0].model
    new = matrix_of([get_snapshot("SYN-3")], trained.features).head(50)
    returning = new.with_columns(student=get_snapshot("SYN-1").students["student"].head(50))
    assert trained.predict(returning).tolist() == trained.predict(new).tolist()


def test_contributions_add_up_for_new_and_training_students(default_training):
    trained = default_training[0].model
    matrix = matrix_of([get_snapshot("SYN-2"), get_snapshot("SYN-3")], trained.features)
    explained = trained.explain(matrix)
    total = explained.base + (explained.contributions * explained.used).sum(axis=1)
    assert 1 / (1 + np.exp(-total)) == pytest.approx(trained.predict(matrix))
    assert explained.out_of_fold.tolist() == (matrix["course"] == "SYN-2").to_list()


def test_extra_activity_lowers_the_risk(default_training):
    trained, events = default_training[0].model, TABLES["events"].filter(course="SYN-3")
    before = trained.predict(matrix_of([get_snapshot("SYN-3")], trained.features))
    for row, student in enumerate(get_snapshot("SYN-3").students["student"][:5]):
        extra = events.sample(30, seed=row).with_columns(student=pl.lit(student))
        snapshot = take_snapshot("SYN-3", TABLES | {"events": pl.concat([events, extra])})
        assert trained.predict(matrix_of([snapshot], trained.features))[row] < before[row]


def test_flag_rate_equals_failure_rate(default_training):
    training = default_training[0].rows.filter(part="train")
    assert training["at_risk"].mean() == pytest.approx(training["y"].mean(), abs=0.01)


def test_progress_increases_within_its_subrange(linear_training):
    fractions = linear_training[2]
    assert fractions == sorted(fractions)
    assert 0.5 < fractions[0] < fractions[-1] < 0.75


def test_max_features_holds_for_every_fold():
    result, card = run_pipeline(max_features=5)
    assert len(card.features) == 5
    models = result.model.fold_models
    assert max(len(model.feature_names) for model in [*models.folds, models.final]) == 5


def test_a_sensitive_attribute_enters_only_when_it_is_named():
    leaky_tables = modify_tables(
        "enrolments", gender=pl.col("outcome").replace({"pass": "F", "fail": "M"})
    )
    assert not [f for f in run_pipeline(leaky_tables)[1].features if "gender" in f.name]
    assert "gender" in run_pipeline(leaky_tables, attributes=["gender"])[1].features[0].name


def test_an_automatic_feature_enters_on_validated_gain():
    """Failing students have the same total of a measure but a higher variance."""
    failed = TABLES["enrolments"].select("course", "student", failed=pl.col("outcome") == "fail")
    oscillation = (
        pl.when("failed").then(pl.int_range(pl.len()).over("student") % 2 * 2 - 1).otherwise(0)
    )
    events = TABLES["events"].join(failed, ["course", "student"]).sort("student", "time")
    events = events.with_columns(mood=oscillation.cast(float)).drop("failed")
    for tables, expected in ((TABLES, False), (TABLES | {"events": events}, True)):
        card = run_pipeline(tables, families=["expert", "featuretools"])[1]
        assert (card.screening[1].used > 0) == expected


def list_expert_candidates(tables):
    training_set, _, _ = split_rows(build_recipe(), tables["enrolments"], PROFILE)
    snapshots = [take_snapshot(course, tables) for course in SPLIT["train_courses"]]
    return {f.name for f in screen_candidates(training_set, snapshots, PROFILE).expert_features}


def test_activity_is_only_a_rank_with_several_course_types():
    other = pl.when(course="SYN-1").then(pl.lit("forum")).otherwise("activity")
    names = [list_expert_candidates(t) for t in (modify_tables("events", activity=other), TABLES)]
    assert {"clicks__rank", "course_is_like__2"} <= names[0]
    assert ("clicks" in names[0], "clicks" in names[1]) == (False, True)


def test_score_is_split_at_the_quantile_of_its_course():
    shifted = modify_tables("enrolments", pl.col("score") + 1000 * (pl.col("course") == "SYN-1"))
    result, card = run_pipeline(shifted, target="score", quantile=0.3)
    assert card.task == "classification"
    assert result.rows.group_by("course").agg(pl.mean("y"))["y"].to_list() == pytest.approx(
        [0.3] * 3, abs=0.03
    )


def test_card_lists_unavailable_inputs(default_training):
    tables = TABLES | {name: TABLES[name].clear() for name in ("submissions", "assessments")}
    assert default_training[1].inputs.unavailable == []
    assert {"submissions", "marks", "due dates"} <= set(run_pipeline(tables)[1].inputs.unavailable)


@pytest.mark.parametrize(
    ("tables", "reason"),
    [
        (modify_tables("events", activity=pl.lit("x") + pl.col("activity")), "has not seen"),
        (TABLES | {"events": TABLES["events"].gather_every(50)}, "clicks per student"),
        (TABLES | {"submissions": TABLES["submissions"].clear()}, "no submissions"),
    ],
)
def test_incompatible_course_is_detected(default_training, tables, reason):
    assert default_training[0].model.find_incompatibility(get_snapshot("SYN-3")) is None
    assert reason in default_training[0].model.find_incompatibility(take_snapshot("SYN-3", tables))


@pytest.mark.parametrize(
    ("tables", "options", "reason"),
    [
        (modify_tables("enrolments", outcome=pl.lit("pass")), {}, "0 failed .* at least 5 of each"),
        (TABLES | {"enrolments": TABLES["enrolments"].head(20)}, {}, "at least 30 are needed"),
        (modify_tables("enrolments", score=1.0), {"target": "score"}, "same score"),
        (TABLES, {"attributes": ["height"]}, "no attribute `height`"),
        ({"enrolments": TABLES["enrolments"][:, :6].with_columns(joined_day=0)}, {}, "No feature"),
    ],
)
def test_insufficient_training_data_is_rejected(tables, options, reason):
    with pytest.raises(InvalidInputError, match=reason):
        run_pipeline(tables, **options)
