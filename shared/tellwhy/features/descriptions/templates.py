"""Render a feature's sentence and unit templates with a dataset's profile."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from tellwhy.datasets.profile import Profile
from tellwhy.features.definition import Direction, FamilyName, Feature, RootType
from tellwhy.features.descriptions.readability import estimate_readability
from tellwhy.features.descriptions.vocabulary import fill_slots


def build_feature(
    profile: Profile,
    *,
    name: str,
    family: FamilyName,
    sentence: str,
    unit: str,
    root: RootType,
    functions: Sequence[str],
    topic: str,
    depth: int | None = None,
    direction: Direction = 0,
    recipe: Mapping[str, Any] | None = None,
) -> Feature:
    """Build a feature. `sentence` and `unit` may have slots. `depth` defaults to len(functions)."""
    depth = depth or len(functions)
    return Feature(
        name=name,
        family=family,
        description=_render_description(name, sentence, profile),
        unit=_render_unit(unit, profile),
        root=root,
        depth=depth,
        functions=tuple(functions),
        readability=estimate_readability(root, depth, functions),
        topic=topic,
        direction=direction,
        recipe={**(recipe or {}), "wording": [sentence, unit]},
    )


def reword_features(features: Sequence[Feature], profile: Profile) -> list[Feature]:
    """Render the descriptions of `features` again, with `profile.words` and `.sentences`."""
    reworded = []
    for feature in features:
        sentence, unit = feature.recipe.get("wording", (feature.description, feature.unit))
        update = {
            "description": _render_description(feature.name, sentence, profile),
            "unit": _render_unit(unit, profile),
        }
        reworded.append(feature.model_copy(update=update))
    return make_descriptions_unique(reworded)


def make_descriptions_unique(features: Sequence[Feature]) -> list[Feature]:
    """Append a number to repeated descriptions, as for `Text_Editor` and `TextEditor`."""
    counts: Counter[str] = Counter()
    numbered = []
    for feature in features:
        counts[feature.description] += 1
        if (count := counts[feature.description]) > 1:
            feature = feature.model_copy(update={"description": f"{feature.description} ({count})"})
        numbered.append(feature)
    return numbered


def _render_unit(unit: str, profile: Profile) -> str:
    """Render `unit`. That of an attribute labelled "number of credits" is "credits"."""
    return fill_slots(unit, profile).removeprefix("number of ")


def _render_description(name: str, sentence: str, profile: Profile) -> str:
    text = fill_slots(sentence, profile)
    return profile.sentences.get(name) or text[:1].upper() + text[1:]
