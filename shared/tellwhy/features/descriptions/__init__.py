"""Plain-English descriptions of features, rendered from templates."""

from tellwhy.features.descriptions.readability import (
    compute_word_frequency,
    estimate_readability,
    infer_measure_root,
)
from tellwhy.features.descriptions.templates import build_feature, reword_features
from tellwhy.features.descriptions.vocabulary import (
    build_activity_slot,
    build_attribute_slot,
    build_kind_slot,
    build_measure_slot,
    get_label,
)

__all__ = [
    "build_activity_slot",
    "build_attribute_slot",
    "build_feature",
    "build_kind_slot",
    "build_measure_slot",
    "compute_word_frequency",
    "estimate_readability",
    "get_label",
    "infer_measure_root",
    "reword_features",
]
