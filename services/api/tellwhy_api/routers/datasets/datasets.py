from tellwhy.datasets import queries, service
from tellwhy.datasets.profile import Profile
from tellwhy.datasets.schemas import DatasetRequest, DatasetResponse, ProfileUpdate
from tellwhy_api.web.dependencies import (
    Admin,
    DatabaseSession,
    ResearchDataset,
    Researcher,
    find_dataset,
)
from tellwhy_api.web.pagination import Listing, Page
from tellwhy_api.web.routing import create_api_router

router = create_api_router("Datasets")


@router.post("/datasets", operation_id="create_dataset", status_code=201)
def create_dataset(request: DatasetRequest, caller: Admin, db: DatabaseSession) -> DatasetResponse:
    """Create an empty dataset, for one institution's or one study's courses."""
    return DatasetResponse.model_validate(service.create_dataset(db, request.name))


@router.get("/datasets", operation_id="list_datasets")
def list_datasets(
    caller: Researcher, db: DatabaseSession, listing: Listing
) -> Page[DatasetResponse]:
    """List the datasets within the key's scope."""
    return listing.paginate_query(db, queries.select_datasets(caller.dataset), DatasetResponse)


@router.get("/datasets/{dataset}", operation_id="get_dataset")
def get_dataset(dataset: ResearchDataset) -> DatasetResponse:
    """Get a dataset with its profile."""
    return DatasetResponse.model_validate(dataset)


@router.get("/datasets/{dataset}/profile", operation_id="get_profile")
def get_profile(dataset: ResearchDataset) -> Profile:
    """Get the dataset's activity mapping, usable attributes and wording."""
    return Profile(**dataset.profile)


@router.patch("/datasets/{dataset}/profile", operation_id="change_profile")
def change_profile(
    dataset: ResearchDataset, change: ProfileUpdate, caller: Researcher, db: DatabaseSession
) -> Profile:
    """Map or rename an activity, declare attributes usable, or mark the data as fit to show."""
    return service.update_profile(db, caller, dataset.name, change)


@router.delete("/datasets/{dataset}", operation_id="delete_dataset", status_code=204)
def delete_dataset(dataset: str, caller: Admin, db: DatabaseSession) -> None:
    """Delete a dataset, its keys and all data derived from it."""
    service.delete_dataset(db, caller, find_dataset(db, caller, dataset))
