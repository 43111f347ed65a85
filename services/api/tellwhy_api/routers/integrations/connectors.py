"""Routes that connect a dataset to a learning platform."""

from typing import Annotated

from fastapi import Depends

from tellwhy.core.schemas import Name
from tellwhy.integrations.connectors import queries, service
from tellwhy.integrations.connectors.orm import Connector
from tellwhy.integrations.connectors.schemas import (
    ConnectionCheck,
    ConnectorRequest,
    ConnectorResponse,
    SyncRequest,
)
from tellwhy.jobs.schemas import Job
from tellwhy_api.web.dependencies import Admin, DatabaseSession, ResearchDataset, find_dataset
from tellwhy_api.web.pagination import Listing, Page
from tellwhy_api.web.routing import create_api_router

router = create_api_router("Connectors")
CONNECTOR_PATH = "/datasets/{dataset}/connectors/{connector}"


def _find_connector(dataset: ResearchDataset, connector: str, db: DatabaseSession) -> Connector:
    return queries.get_connector(db, dataset.name, connector)


ReadableConnector = Annotated[Connector, Depends(_find_connector)]


@router.post("/connection-checks", operation_id="check_connection")
def check_connection(caller: Admin, request: ConnectorRequest) -> ConnectionCheck:
    """Test a connector's connection and permissions, and list its courses. Nothing is saved."""
    return service.check_connection(request)


@router.put(CONNECTOR_PATH, operation_id="save_connector")
def save_connector(
    caller: Admin, dataset: str, connector: Name, request: ConnectorRequest, db: DatabaseSession
) -> ConnectorResponse:
    """Test the connection and permissions, then save the connector. It then syncs by itself."""
    dataset = find_dataset(db, caller, dataset).name
    return service.build_response(service.save_connector(db, caller, dataset, connector, request))


@router.get(CONNECTOR_PATH, operation_id="get_connector")
def get_connector(connector: ReadableConnector) -> ConnectorResponse:
    """Return a connector's settings without secrets, its last sync and its problems."""
    return service.build_response(connector)


@router.delete(CONNECTOR_PATH, operation_id="delete_connector", status_code=204)
def delete_connector(caller: Admin, connector: ReadableConnector, db: DatabaseSession) -> None:
    """Delete a connector and its credentials. The synced data stays."""
    service.delete_connector(db, caller, connector)


@router.get("/datasets/{dataset}/connectors", operation_id="list_connectors")
def list_connectors(
    dataset: ResearchDataset, db: DatabaseSession, listing: Listing
) -> Page[ConnectorResponse]:
    """List a dataset's connectors."""
    connectors = queries.list_connectors(db, dataset.name)
    return listing.paginate_items([service.build_response(row) for row in connectors])


@router.post(f"{CONNECTOR_PATH}/syncs", operation_id="sync_connector", status_code=202)
def sync_connector(
    connector: ReadableConnector, db: DatabaseSession, request: SyncRequest | None = None
) -> Job:
    """Sync now, or return the sync that is in progress. The job's result is an import report."""
    return Job.model_validate(service.submit_sync(db, connector, bool(request and request.dry_run)))
