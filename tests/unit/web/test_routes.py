"""Structural rules for the routers, the pages and the OpenAPI document."""

import ast
from collections import Counter
from itertools import combinations
from pathlib import Path

import pytest
from fastapi.routing import APIRoute

import tellwhy_api
from tellwhy.core.context import AppContext
from tellwhy.core.settings import Settings
from tellwhy_api.app import ROUTER_MODULES, create_app

PACKAGE_ROOT = Path(tellwhy_api.__file__).parent
MODULE_PATHS = {
    ".".join(path.relative_to(PACKAGE_ROOT).with_suffix("").parts): path
    for package in ("routers", "pages")
    for path in sorted((PACKAGE_ROOT / package).rglob("*.py"))
}
SESSION_SQL_METHODS = {
    *("connection", "execute", "get", "get_one", "query", "refresh", "scalar", "scalars"),
    *("add", "add_all", "build_insert", "create_named", "flush", "merge"),
    *("delete", "delete_all", "delete_with_files"),
}


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return create_app(AppContext(Settings(data=tmp_path_factory.mktemp("routes"))))


@pytest.fixture(scope="module")
def routes(app):
    return [route for route in app.routes if isinstance(route, APIRoute)]


def find_duplicates(values):
    return [value for value, count in Counter(values).items() if count > 1]


def find_sql_calls(source):
    """Return each SQL method that `source` accesses on `db` or on a `DatabaseSession` parameter."""
    nodes = list(ast.walk(ast.parse(source)))
    session_names = {"db"} | {
        node.arg
        for node in nodes
        if isinstance(node, ast.arg)
        and node.annotation
        and ast.unparse(node.annotation).endswith("DatabaseSession")
    }
    return [
        f"line {node.lineno}: {ast.unparse(node)}"
        for node in nodes
        if isinstance(node, ast.Attribute)
        and node.attr in SESSION_SQL_METHODS
        and ast.unparse(node.value).rpartition(".")[2] in session_names
    ]


def test_sql_calls_are_detected():
    source = "def f(s: DatabaseSession): s.add(1); scope.db.get(2); db.storage.delete(3)"
    assert find_sql_calls(source) == ["line 1: s.add", "line 1: scope.db.get"]


def test_routers_and_pages_issue_no_sql():
    sql_calls = {name: find_sql_calls(path.read_text()) for name, path in MODULE_PATHS.items()}
    assert {name: calls for name, calls in sql_calls.items() if calls} == {}


def test_every_router_module_is_listed():
    expected = [name for name, path in MODULE_PATHS.items() if "\nrouter = " in path.read_text()]
    listed = [f"{package}.{name}" for package, names in ROUTER_MODULES.items() for name in names]
    assert sorted(listed) == sorted(expected)


def test_no_route_shadows_a_later_route(routes):
    shadowed = [
        (first.path, second.path)
        for first, second in combinations(routes, 2)
        if first.methods & second.methods and first.path_regex.match(second.path)
    ]
    assert shadowed == []


def test_every_api_route_has_a_unique_explicit_operation_id(routes):
    api_routes = [route for route in routes if route.include_in_schema]
    assert [route.path for route in api_routes if not route.operation_id] == []
    assert find_duplicates(route.operation_id for route in api_routes) == []


def test_schema_names_are_unique_without_their_module(app):
    """Pydantic adds the module path to a duplicate class name, and generated clients expose it."""
    schemas = app.openapi()["components"]["schemas"]
    assert [name for name in schemas if "tellwhy" in name] == []
    assert find_duplicates(schema["title"] for schema in schemas.values()) == []
