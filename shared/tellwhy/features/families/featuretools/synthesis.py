"""Deep feature synthesis: Featuretools lists the stacks of primitives that the tables support."""

import threading
import warnings
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

# A global filter, because `catch_warnings` is not thread-safe.
warnings.filterwarnings("ignore", "pkg_resources is deprecated")

# Featuretools looks up a feature's entity set by name, in a global registry.
_synthesis_lock = threading.Lock()

# The stored keys of a feature's `recipe`, in the order of the fields of `PrimitiveStack`.
RECIPE_KEYS = ("table", "aggregate", "column", "transform", "where", "ranked")

PRIMITIVES = {
    "agg_primitives": "count sum mean median min max std skew num_unique entropy",
    "where_primitives": "count sum mean",
    "trans_primitives": "percentile",
    "groupby_trans_primitives": "cum_sum cum_mean cum_count",
}


@dataclass(frozen=True)
class ChildTable:
    """A table with many rows per student. Each of `category_values` gets filtered features."""

    name: str
    numeric_columns: tuple[str, ...]
    category_column: str
    category_values: tuple[str, ...]


@dataclass(frozen=True)
class PrimitiveStack:
    """`aggregate(table.transform(column) WHERE category = where)`, as a percentile if `ranked`.

    `column` is None for a count.
    """

    table: str
    aggregate: str
    column: str | None
    transform: str | None
    where: str | None
    ranked: bool

    @classmethod
    def from_recipe(cls, recipe: dict[str, Any]) -> PrimitiveStack:
        return cls(*(recipe[key] for key in RECIPE_KEYS))

    def build_recipe(self) -> dict[str, Any]:
        values = self.table, self.aggregate, self.column, self.transform, self.where, self.ranked
        return dict(zip(RECIPE_KEYS, values, strict=True))


@lru_cache(maxsize=32)
def list_stacks(children: tuple[ChildTable, ...]) -> dict[str, PrimitiveStack]:
    """Return every stack of depth two, keyed by its Featuretools name."""
    import pandas as pd

    # Synthesis reads only the tables' columns, so one dummy row is enough.
    frames = {
        child: pd.DataFrame(
            {"student": [0], child.category_column: "", **dict.fromkeys(child.numeric_columns, 0.0)}
        )
        for child in children
    }
    with _synthesis_lock:
        _, features = synthesise_features(1, frames)
        stacks = {feature.get_name(): _parse_stack(feature) for feature in features}
    # Featuretools' order depends on the process's hash seed, and order breaks ties in screening.
    return dict(sorted(stacks.items()))


def synthesise_features(
    student_count: int, frames: dict[ChildTable, pd.DataFrame]
) -> tuple[Any, list[Any]]:
    """Return an entity set of students, indexed from 0, and `frames`; and its features."""
    import featuretools
    import pandas as pd

    entities = featuretools.EntitySet("course")
    students = pd.DataFrame({"student": range(student_count)})
    entities.add_dataframe(students, "students", index="student")
    for child, frame in frames.items():
        category = child.category_column
        types = {category: "Categorical", **dict.fromkeys(child.numeric_columns, "Double")}
        entities.add_dataframe(frame, child.name, "row id", types, make_index=True)
        entities.add_relationship("students", "student", child.name, "student")
        entities.add_interesting_values(
            dataframe_name=child.name, values={category: list(child.category_values)}
        )
    # Counting by the category would only repeat the running count by student.
    categories = {child.name: [child.category_column] for child in frames}
    # Equivalent to `dfs`, without its warning about unused primitives.
    synthesis = featuretools.synthesis.deep_feature_synthesis.DeepFeatureSynthesis(
        "students",
        entities,
        primitive_options={"cum_count": {"ignore_columns": categories}},
        **{role: names.split() for role, names in PRIMITIVES.items()},
    )
    return entities, synthesis.build_features()


def _parse_stack(feature: Any) -> PrimitiveStack:
    ranked = feature.primitive.name == "percentile"
    aggregation = feature.base_features[0] if ranked else feature
    source = aggregation.base_features[0]
    transform = source.primitive.name if source.base_features else None
    is_count = aggregation.primitive.name == "count" or transform == "cum_count"
    return PrimitiveStack(
        table=aggregation.child_dataframe_name,
        aggregate=aggregation.primitive.name,
        column=None if is_count else (source.base_features[0] if transform else source).get_name(),
        transform=transform,
        where=aggregation.where.primitive.value if aggregation.where is not None else None,
        ranked=ranked,
    )
