"""Synthetic students: their latent traits and their registry attributes."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

Floats = NDArray[np.float64]
SURVEY_ITEMS = {"preparedness": 4, "familiarity": 2}


@dataclass(frozen=True)
class SyntheticCohort:
    """One value per student. Traits are standard normal, and appear in no table."""

    numbers: NDArray[np.int64]
    ids: pl.Series
    preparedness: Floats
    diligence: Floats
    ability: Floats
    attributes: pl.DataFrame

    def __len__(self) -> int:
        return len(self.ids)


def _draw_correlated(rng: np.random.Generator, trait: Floats, correlation: float) -> Floats:
    return correlation * trait + np.sqrt(1 - correlation**2) * rng.normal(size=trait.shape)


def draw_cohort(rng: np.random.Generator, size: int, first_number: int) -> SyntheticCohort:
    numbers = np.arange(first_number, first_number + size)
    preparedness = rng.normal(size=size)
    diligence = _draw_correlated(rng, preparedness, 0.4)
    ability = _draw_correlated(rng, diligence, 0.4)
    traits = {"preparedness": preparedness, "familiarity": _draw_correlated(rng, preparedness, 0.4)}
    survey = {
        f"{trait}_{item + 1}": np.clip(
            np.rint(3.2 + _draw_correlated(rng, traits[trait], 0.8)), 1, 5
        )
        for trait, items in SURVEY_ITEMS.items()
        for item in range(items)
    }
    attributes = pl.DataFrame(
        {
            "gender": rng.choice(["F", "M"], size),
            "age_band": rng.choice(["0-24", "25-34", "35+"], size, p=[0.6, 0.25, 0.15]),
            "disability": rng.choice(["N", "Y"], size, p=[0.88, 0.12]),
            "first_generation": np.where(_draw_correlated(rng, preparedness, 0.4) < -0.4, "Y", "N"),
            "earlier_attempts": np.digitize(_draw_correlated(rng, -ability, 0.4), [1.1, 2]).astype(
                float
            ),
            **survey,
        }
    )
    ids = pl.Series("student", [f"s{number:04}" for number in numbers])
    return SyntheticCohort(numbers, ids, preparedness, diligence, ability, attributes)
