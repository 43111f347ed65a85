"""The searchable list of every feature that a dataset supports."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from tellwhy.core.errors import InvalidInputError
from tellwhy.datasets.profile import Profile
from tellwhy.datasets.snapshot import Snapshot
from tellwhy.features import descriptions, registry, screening
from tellwhy.features.batch import SnapshotBatch
from tellwhy.features.definition import FamilyName, Feature
from tellwhy.features.descriptions.vocabulary import list_renameable_slots
from tellwhy.features.schemas import CatalogueFeature, VocabularyEntry


@dataclass(frozen=True)
class FeatureCatalogue:
    """`family_errors` has the error message of each family that the dataset does not support."""

    features: list[Feature]
    family_errors: dict[FamilyName, str]
    profile: Profile

    @cached_property
    def entries(self) -> pl.DataFrame:
        """A `CatalogueFeature` row for each feature, by descending readability."""
        features = descriptions.reword_features(self.features, self.profile)
        fields = (field for field in CatalogueFeature.model_fields if field != "overridden")
        columns = {field: [getattr(feature, field) for feature in features] for field in fields}
        columns["overridden"] = [feature.name in self.profile.sentences for feature in features]
        return pl.DataFrame(columns).sort("readability", descending=True, maintain_order=True)

    @cached_property
    def words(self) -> list[VocabularyEntry]:
        templates = (feature.recipe["wording"][0] for feature in self.features)
        slots = {slot for template in templates for slot in list_renameable_slots(template)}
        return [
            VocabularyEntry(
                kind=entity_type,
                name=name,
                words=descriptions.get_label(entity_type, name, self.profile),
                renamed=name in self.profile.words,
            )
            for entity_type, name in sorted(slots)
        ]

    def search(self, text: str, families: Sequence[FamilyName] | None) -> pl.DataFrame:
        """Return the entries of `families` with every word of `text` in the description or name."""
        if families and all(family in self.family_errors for family in families):
            raise InvalidInputError(self.family_errors[families[0]])
        searchable = pl.concat_str("description", "name", separator=" ").str.to_lowercase()
        conditions = (searchable.str.contains(word, literal=True) for word in text.lower().split())
        in_families = pl.col("family").is_in(families) if families else True
        return self.entries.filter(in_families, *conditions)


def build_catalogue(snapshots: list[Snapshot], profile: Profile) -> FeatureCatalogue:
    """List the candidates that a screening of `snapshots` would consider."""
    rows = screening.get_row_keys(snapshots)
    batch = SnapshotBatch(screening.sample_snapshots(snapshots, rows, screening.SAMPLE_SIZE, 0))
    features: list[Feature] = []
    family_errors: dict[FamilyName, str] = {}
    for family in ("expert", *registry.AUTOMATIC_FAMILIES):
        try:
            features += registry.list_batch_candidates(batch, profile, family)
        except InvalidInputError as error:
            family_errors[family] = str(error)
    return FeatureCatalogue(features, family_errors, profile)
