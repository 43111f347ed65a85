"""The response schemas of the feature catalogue."""

from pydantic import Field

from tellwhy.core.schemas import ResponseSchema
from tellwhy.features.definition import FamilyName, RootType
from tellwhy.features.descriptions.vocabulary import EntityType

DEFAULT_AS_OF_DAY = 55  # the end of the eighth week


class CatalogueFeature(ResponseSchema):
    name: str
    family: FamilyName
    description: str
    unit: str
    root: RootType = Field(description="The type of raw data that it is computed from")
    depth: int = Field(description="The number of stacked functions")
    functions: list[str]
    readability: float = Field(description="Estimated ease of reading, from 1 (hard) to 5 (easy)")
    overridden: bool = Field(description="Whether the profile's `sentences` overrides it")


class VocabularyEntry(ResponseSchema):
    kind: EntityType = Field(description="`kind` is a kind of assessment")
    name: str = Field(description="Its key in the profile's `words`")
    words: str = Field(description="Its label in descriptions")
    renamed: bool = Field(description="Whether the profile's `words` sets the label")
