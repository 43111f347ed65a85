"""The definition of a feature, and the interface of an automatic family."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol

from pydantic import BaseModel, Field

if TYPE_CHECKING:
    import numpy as np

    from tellwhy.datasets.profile import Profile
    from tellwhy.features.batch import SnapshotBatch

FamilyName = Literal["expert", "featuretools", "tsfresh", "ngrams"]
RootType = Literal["score", "time", "date", "click", "keystroke", "mouse wheel", "background"]
Direction = Literal[-1, 0, 1]


class Feature(BaseModel, frozen=True):
    name: str
    family: FamilyName
    description: str = Field(description="A sentence that a first-year student could repeat")
    unit: str
    root: RootType = Field(description="The type of raw data that it is computed from")
    depth: int = Field(description="The number of stacked functions")
    functions: tuple[str, ...]
    readability: float = Field(description="Estimated ease of reading, from 1 (hard) to 5 (easy)")
    topic: str = Field(description="Features with one topic merge into one reason")
    direction: Direction = Field(
        default=0, description="-1 if a higher value never raises the risk, 1 if it never lowers it"
    )
    recipe: dict[str, Any] = Field(default={}, description="The parameters that compute it")


class FeatureFamily(Protocol):
    """A module that implements one automatic family."""

    def list_candidates(self, batch: SnapshotBatch, profile: Profile) -> list[Feature]:
        """Return every feature that the training courses in `batch` support."""

    def compute_matrix(self, batch: SnapshotBatch, features: Sequence[Feature]) -> np.ndarray:
        """Return a students x `features` matrix, with NaN where a value is undefined."""
