"""The expert family: features of activity, deadlines and scores, from domain knowledge."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tellwhy.core.privacy_limits import MIN_GROUP_SIZE
from tellwhy.datasets.profile import Profile
from tellwhy.datasets.snapshot import Snapshot
from tellwhy.features import descriptions
from tellwhy.features.definition import Feature
from tellwhy.features.families.expert import (  # noqa: F401 (importing registers the calculators)
    activity,
    background,
    course_similarity,
    submissions,
)
from tellwhy.features.families.expert.course_arrays import CourseArrays
from tellwhy.features.families.expert.planning import plan_calls
from tellwhy.features.families.expert.registry import CALCULATORS, Values, compute_percentiles

ARGUMENT_FORMATTERS = {
    "attribute": descriptions.build_attribute_slot,
    "measure": descriptions.build_measure_slot,
    "activity": descriptions.build_activity_slot,
}


def list_candidates(snapshots: Sequence[Snapshot], profile: Profile) -> list[Feature]:
    """Return every expert feature that `snapshots` support, most of them also as a class rank."""
    features = []
    for name, arguments in plan_calls(snapshots):
        features.append(_build_feature(name, arguments, False, profile))
        if CALCULATORS[name].topic != "background" and "rank" not in CALCULATORS[name].functions:
            features.append(_build_feature(name, arguments, True, profile))
    return descriptions.reword_features(features, profile)


def list_course_type_features(snapshots: Sequence[Snapshot], profile: Profile) -> list[Feature]:
    """Return an indicator, constant within a course, for each type of training course."""
    calculator, features = CALCULATORS["course_is_like"], []
    for number, mix in enumerate(course_similarity.find_course_types(snapshots), start=1):
        top_shares = " and ".join(
            f"{share:.0%} on {descriptions.build_activity_slot(name)}" for name, share in mix[:2]
        )
        features.append(
            descriptions.build_feature(
                profile,
                name=f"course_is_like__{number}",
                family="expert",
                sentence=calculator.sentence.format(mix=f"the clicks were {top_shares}"),
                unit=calculator.unit,
                root=calculator.root,
                functions=calculator.functions,
                topic=calculator.topic,
                recipe={"kind": "course_is_like", "arguments": {"mix": mix}, "rank": False},
            )
        )
    return descriptions.reword_features(features, profile)


def build_ranked_feature(name: str, arguments: dict[str, Any], profile: Profile) -> Feature:
    """Return the class rank of the calculator `name`."""
    return _build_feature(name, arguments, True, profile)


def get_unranked_feature(ranked_feature: Feature, profile: Profile) -> Feature:
    recipe = ranked_feature.recipe
    return _build_feature(recipe["kind"], recipe["arguments"], False, profile)


def compute_matrix(snapshot: Snapshot, features: Sequence[Feature]) -> np.ndarray:
    """Return a students x `features` matrix, with NaN where a value is undefined."""
    course = CourseArrays(snapshot)
    computed: dict[str, Values] = {}

    def compute_column(feature: Feature) -> Values:
        recipe, calculator = feature.recipe, CALCULATORS[feature.recipe["kind"]]
        if (recipe["rank"] or calculator.is_relative) and course.student_count < MIN_GROUP_SIZE:
            return course.build_nan_column()
        base_name = recipe.get("of", feature.name)
        if base_name not in computed:
            computed[base_name] = calculator.compute_values(course, recipe["arguments"])
        return compute_percentiles(computed[base_name]) if recipe["rank"] else computed[base_name]

    columns = np.array([compute_column(feature) for feature in features], float)
    return columns.reshape(len(features), course.student_count).T


def _build_feature(name: str, arguments: dict[str, Any], rank: bool, profile: Profile) -> Feature:
    calculator = CALCULATORS[name]
    days, measure = arguments.get("days"), arguments.get("measure")
    slots = arguments | {"days": f"in the last {days} days" if days else "so far"}
    topic = calculator.topic
    for key, format_argument in ARGUMENT_FORMATTERS.items():
        if key in arguments:
            slots[key] = format_argument(arguments[key])
            topic = f"{key}:{arguments[key]}"
    parts = (f"last_{days}" if key == "days" else str(value) for key, value in arguments.items())
    base_name = "__".join([name, *parts])
    functions = calculator.functions + ("rank",) * rank
    return descriptions.build_feature(
        profile,
        name=base_name + "__rank" * rank,
        family="expert",
        sentence=(calculator.ranked_sentence if rank else calculator.sentence).format(**slots),
        unit="percentile" if rank else calculator.unit.format(**slots),
        root=descriptions.infer_measure_root(measure) if measure else calculator.root,
        functions=functions,
        topic=topic,
        direction=calculator.direction,
        recipe={"kind": name, "arguments": arguments, "rank": rank}
        | ({"of": base_name} if rank else {}),
    )
