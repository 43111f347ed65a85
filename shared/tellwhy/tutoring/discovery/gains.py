"""Learning gains, from a pre-test and a post-test, or else from a grade."""

import polars as pl

from tellwhy.core.errors import InvalidInputError
from tellwhy.core.privacy_limits import MIN_GROUP_SIZE
from tellwhy.tutoring.schemas import DiscoveryRequest

KEY = ["course", "student"]
_TEST_SUFFIXES = ("_test", "test", "_score", "_test_score", "test_score", "")


def compute_gains(
    enrolments: pl.DataFrame, submissions: pl.DataFrame, request: DiscoveryRequest
) -> tuple[pl.DataFrame, str]:
    """Return a table of `course, student, gain`, and a description of the gain."""
    pre = _find_test_scores(enrolments, submissions, "pre", request.pre_test)
    post = _find_test_scores(enrolments, submissions, "post", request.post_test)
    if post is None:
        post = enrolments.select(*KEY, post="score").drop_nulls()
    if post.is_empty() and pre is None:
        passed = (pl.col("outcome") == "pass").cast(pl.Float64)
        return enrolments.select(*KEY, gain=passed).drop_nulls(), "share who passed"
    if pre is None:
        return post.rename({"post": "gain"}), "score"

    scores = pre.join(post, KEY)
    max_score = pl.max_horizontal("pre", "post").max().over("course")
    if request.max_score and scores.select((max_score > request.max_score).any()).item():
        raise InvalidInputError(
            f"A test score exceeds `max_score`, {request.max_score:g}. Raise it."
        )
    # Normalised change: a loss is relative to the pre-test score, so both ends are bounded.
    change = pl.col("post") - pl.col("pre")
    max_gain = (request.max_score or max_score) - pl.col("pre")
    max_change = pl.when(change > 0).then(max_gain).otherwise("pre")
    gain = pl.when(change == 0).then(0.0).otherwise((change / max_change.abs()).clip(-1, 1))
    return scores.select(*KEY, gain=gain), "share of the possible gain from pre-test to post-test"


def _find_test_scores(
    enrolments: pl.DataFrame, submissions: pl.DataFrame, stage: str, requested_name: str | None
) -> pl.DataFrame | None:
    """Return a test's scores from a column of `enrolments` or an assessment, or else None."""
    assessments = submissions["assessment"].unique().sort()
    columns = {_normalise_name(c.name): c.name for c in enrolments if c.dtype.is_numeric()}
    tests = {_normalise_name(name): name for name in assessments}
    default_names = [stage + suffix for suffix in _TEST_SUFFIXES]
    for name in [_normalise_name(requested_name)] if requested_name else default_names:
        if name in columns:
            values = enrolments[columns[name]].cast(pl.Float64)
            return enrolments.select(*KEY, values.alias(stage)).drop_nulls()
        if name in tests:
            scores = submissions.filter(assessment=tests[name])
            return scores.select(*KEY, pl.col("score").alias(stage)).drop_nulls()
    if requested_name:
        raise InvalidInputError(
            f"`{stage}_test`: {requested_name!r} is neither a numeric column of the enrolments nor "
            f"an assessment. Use one of: {', '.join([*columns.values(), *assessments][:30])}."
        )
    return None


def _normalise_name(name: str) -> str:
    return "_".join(name.lower().replace("-", " ").split())


def rank_gains(learners: pl.DataFrame) -> pl.DataFrame:
    """Add each gain's `percentile` in its course, and its `rank` with mean 0 and variance 1.

    Courses with fewer than `MIN_GROUP_SIZE` learners are pooled.
    """
    course = pl.when(pl.len().over("course") >= MIN_GROUP_SIZE).then("course")
    rank = pl.col("gain").rank()
    return learners.with_columns(
        percentile=(100 * (rank - 0.5) / pl.len()).over(course),
        rank=((rank - rank.mean()) / rank.std(ddof=0)).over(course).fill_nan(0),
    )
