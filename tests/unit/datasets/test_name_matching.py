import pytest
from hypothesis import given
from hypothesis import strategies as st

from tellwhy.datasets.name_matching import match_names

NAME_FORMATS = [
    "{first} {last}",
    "{last}, {first}",
    "{last}{first}",
    "{first} Middle {last}",
    "{first} (Alt) {last}",
    "{last} {first} (Alt)",
    "{first} {last} {first} {last}",
]
FIRST_NAMES = st.sampled_from(["Ada", "Bo", "Célia", "太郎"])
LAST_NAMES = st.sampled_from(["Ng", "O'Hara", "Ruiz-Paz", "山田"])


@given(st.lists(st.tuples(FIRST_NAMES, LAST_NAMES), max_size=8), st.sampled_from(NAME_FORMATS))
def test_exactly_the_unique_names_match_in_any_format(names, name_format):
    roster = {f"s{i}": f"{first} {last}" for i, (first, last) in enumerate(names)}
    logged = {
        f"moodle:{i}": name_format.format(first=first, last=last)
        for i, (first, last) in enumerate(names)
    }
    unique_indices = [i for i, name in enumerate(names) if names.count(name) == 1]
    matches, ambiguous_names = match_names(logged, roster)
    assert matches == {f"moodle:{i}": f"s{i}" for i in unique_indices}
    assert ambiguous_names == {name for person, name in logged.items() if person not in matches}


@pytest.mark.parametrize(
    ("logged", "roster", "expected"),
    [
        (["Ada Bo Ng"], ["Ada Ng", "Bo Ng"], {}),
        (["Ada Bo Ng", "Ada Cy Ng"], ["Ada Ng"], {}),
        (["Ada Ng", "Ada Bo Ng"], ["Ada Ng"], {0: 0}),
        (["Ada Ng", "Ada Bo Ng"], ["Ada Bo Ng", "Ada Ng"], {0: 1, 1: 0}),
        (["Ada Ng"], ["Ng"], {}),
        (["Cy Ruiz als Ada Ng"], ["Ada Ng"], {}),
        (["Kim Lee", "Lee Kim"], ["Lee Kim", "Kim Lee"], {0: 1, 1: 0}),
        # The log reverses names, so its "Kim Lee" may be either student.
        (["Kim Lee", "Ng Ada", "Paz Bo"], ["Kim Lee", "Lee Kim", "Ada Ng", "Bo Paz"], {1: 2, 2: 3}),
    ],
)
@pytest.mark.parametrize("prefix", ["moodle:", "name:c1|"])
def test_ambiguous_names_do_not_match(logged, roster, expected, prefix):
    matches, _ = match_names(
        {f"{prefix}{i}": name for i, name in enumerate(logged)},
        {f"s{i}": name for i, name in enumerate(roster)},
    )
    assert matches == {f"{prefix}{i}": f"s{j}" for i, j in expected.items()}
