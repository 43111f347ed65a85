"""Router factories. Each API route sets its own `operation_id`."""

from fastapi import APIRouter


def create_api_router(tag: str) -> APIRouter:
    return APIRouter(prefix="/v1", tags=[tag])


def create_page_router() -> APIRouter:
    return APIRouter(include_in_schema=False)
