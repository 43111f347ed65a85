"""The parts of the Moodle source that need no database."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tellwhy.integrations.connectors.moodle.database import open_database, parse_url
from tellwhy.integrations.connectors.moodle.due_dates import evaluate_restriction
from tellwhy.integrations.connectors.moodle.log import classify_event
from tellwhy.integrations.connectors.moodle.permissions import REQUIRED_COLUMNS
from tellwhy.integrations.connectors.source import SourceError
from tests.support.moodle.database import MANUAL_PATH
from tests.support.processes import find_free_port


def test_manual_grants_exactly_the_required_columns():
    grants = re.findall(r"GRANT SELECT \((.*?)\)\s+ON mdl_(\w+)", MANUAL_PATH.read_text(), re.S)
    assert {table: re.findall(r"\w+", columns) for columns, table in grants} == REQUIRED_COLUMNS


@pytest.mark.parametrize("prefix", ['mdl"', "mdl`", "a b", "a.b", "mdl_\n", "é", "\\1", "a" * 41])
def test_invalid_prefix_is_rejected(prefix):
    with pytest.raises(SourceError, match="`table_prefix`"), open_database("", prefix):
        pass


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://user:s3c/ret@127.0.0.1/moodle",
        "mysql://user:1/s3c#ret@127.0.0.1/moodle",
        "mysql://user:s3cret@127.0.0.1",
        "oracle://user:s3cret@127.0.0.1/moodle",
        "password=s3cret",
    ],
)
def test_invalid_url_is_rejected_without_its_password(url):
    with pytest.raises(SourceError, match="`url` must be") as error:
        parse_url(url)
    assert "s3c" not in str(error.value)


@pytest.mark.parametrize("scheme", ["postgresql", "mysql"])
def test_stopped_server_is_a_source_error(scheme):
    url = f"{scheme}://user:s3cret@127.0.0.1:{find_free_port()}/moodle"
    with pytest.raises(SourceError, match=r"Cannot connect.*refused"), open_database(url, "mdl_"):
        pass


@pytest.mark.parametrize(
    ("event_name", "expected"),
    [
        (r"\core\event\section_viewed", "section"),
        (r"\mod_h5pactivity\event\statement_received", "h5pactivity"),
        (r"\booktool_print\event\book_printed", "book"),
        (r"\core\event\course_module_completion_updated", "other"),
        ("", "other"),
    ],
)
def test_classify_event(event_name, expected):
    assert classify_event(event_name) == expected


# A leaf's group id 1 is the student's, 2 is not, and None is a condition of another type.
TREES = st.recursive(
    st.sampled_from([1, 2, None]),
    lambda children: st.tuples(
        st.sampled_from(["&", "|", "!&", "!|"]), st.lists(children, min_size=1, max_size=3)
    ),
    max_leaves=6,
)


def build_json(tree):
    if isinstance(tree, tuple):
        return {"op": tree[0], "c": [build_json(child) for child in tree[1]]}
    return {"type": "group", "id": tree} if tree else {"type": "date"}


def list_possible_values(tree):
    if not isinstance(tree, tuple):
        return {tree == 1} if tree else {True, False}
    operator, (first, *others) = tree
    values = list_possible_values(first)
    for other in map(list_possible_values, others):
        values = {(a and b) if "&" in operator else (a or b) for a in values for b in other}
    return {value != ("!" in operator) for value in values}


@given(TREES)
def test_restriction_is_known_only_if_other_conditions_cannot_change_it(tree):
    values = list_possible_values(tree)
    expected = values.pop() if len(values) == 1 else None
    assert evaluate_restriction(build_json(tree), {("group", 1)}) is expected
