from typing import Annotated

from fastapi import Query

from tellwhy.core.schemas import Day
from tellwhy.features.definition import FamilyName
from tellwhy.features.schemas import DEFAULT_AS_OF_DAY, CatalogueFeature, VocabularyEntry
from tellwhy_api.web.dependencies import DatabaseSession, ResearchDataset
from tellwhy_api.web.pagination import Listing, Page
from tellwhy_api.web.routing import create_api_router

router = create_api_router("Features")


@router.get("/datasets/{dataset}/features", operation_id="list_features")
def list_features(
    dataset: ResearchDataset,
    db: DatabaseSession,
    listing: Listing,
    as_of_day: Day = DEFAULT_AS_OF_DAY,
    family: Annotated[list[FamilyName] | None, Query(description="Only these families")] = None,
    q: Annotated[str, Query(max_length=300, description="Words in the sentence or name")] = "",
) -> Page[CatalogueFeature]:
    """List every feature that a model of this dataset could use, the most readable first.

    To rename an activity or override a sentence, change the profile's `words` or `sentences`.
    """
    from tellwhy.features import service

    return listing.paginate_frame(service.get_catalogue(db, dataset, as_of_day).search(q, family))


@router.get("/datasets/{dataset}/words", operation_id="list_words")
def list_words(
    dataset: ResearchDataset,
    db: DatabaseSession,
    listing: Listing,
    as_of_day: Day = DEFAULT_AS_OF_DAY,
) -> Page[VocabularyEntry]:
    """List the label of each activity, measure and attribute in the features' sentences."""
    from tellwhy.features import service

    return listing.paginate_items(service.get_catalogue(db, dataset, as_of_day).words)
