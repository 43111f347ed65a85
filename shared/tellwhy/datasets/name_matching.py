"""Matches the people in a log to a roster by name. An ambiguous name has no match."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping

NAME_ONLY_PREFIX = "name:"
# A middle name and an alternate name. "Log in as" rows have at least three extra tokens.
_MAX_EXTRA_TOKENS = 2

# Maps an identifier to a name.
Names = Mapping[str, str]
# Maps a logged person to the students whose name matches theirs.
Candidates = dict[str, set[str]]
KeyFunction = Callable[[str], Iterable[Hashable]]


def match_names(logged: Names, roster: Names) -> tuple[dict[str, str], set[str]]:
    """Return the student of each logged person who has exactly one, and the ambiguous names.

    A person logged by name only may also be logged with an id, so that pair is not ambiguous.
    """
    matches: dict[str, str] = {}
    ambiguous_names: set[str] = set()
    remaining, claimants = dict(logged), defaultdict[str, list[str]](list)
    for candidates in _generate_candidates(remaining, roster):
        previously_claimed = set(claimants)
        for person, students in candidates.items():
            for student in students:
                claimants[student].append(person)
        for person, students in candidates.items():
            name, student = remaining.pop(person), min(students)
            if len(students) == 1 and _is_one_person(claimants[student], logged):
                matches[person] = student
            elif not students <= previously_claimed:
                ambiguous_names.add(name)
    return matches, ambiguous_names


def tokenize_name(name: str) -> list[str]:
    return re.findall(r'[^\s,、・()\[\]"“”«»]+', unicodedata.normalize("NFKC", name).casefold())


def _generate_candidates(remaining: Names, roster: Names) -> Iterator[Candidates]:
    """Yield candidates by each rule, strictest first. The caller shrinks `remaining` in between."""
    ordered = _match_by_key(remaining, roster, lambda name: [tuple(tokenize_name(name))])
    unordered = _match_by_key(remaining, roster, lambda name: [frozenset(tokenize_name(name))])
    # If the log reverses most names, its "Kim Lee" may be the roster's "Lee Kim".
    if 2 * len(ordered) >= len(unordered):
        yield ordered | _match_by_key(remaining, roster, lambda name: [name])
    yield {person: unordered[person] for person in remaining if person in unordered}
    yield _match_by_key(remaining, roster, _join_rotations)
    yield _match_by_subset(remaining, roster)


def _match_by_key(logged: Names, roster: Names, get_keys: KeyFunction) -> Candidates:
    index = defaultdict[Hashable, set[str]](set)
    for student, name in roster.items():
        for key in get_keys(name):
            # Two students make a key ambiguous. More would take quadratic time on masked names.
            if len(index[key]) < 2:
                index[key].add(student)
    return {
        person: students
        for person, name in logged.items()
        if (students := {student for key in get_keys(name) for student in index.get(key, ())})
    }


def _join_rotations(name: str) -> set[str]:
    """Return the name without spaces or a bracketed alternate name, starting at each token."""
    tokens = tokenize_name(re.sub(r"[(（].*?[)）]", " ", name))
    return {"".join(tokens[index:] + tokens[:index]) for index in range(len(tokens))}


def _match_by_subset(logged: Names, roster: Names) -> Candidates:
    """Match logged names that add a middle or alternate name to a student's name."""
    token_sets = {student: set(tokenize_name(name)) for student, name in roster.items()}
    index = defaultdict(list)
    for student, token_set in token_sets.items():
        if len(token_set) > 1:
            index[min(token_set)].append(student)
    candidates = defaultdict(set)
    for person, name in logged.items():
        tokens = tokenize_name(name)
        for student in (student for token in tokens for student in index.get(token, ())):
            expected = token_sets[student]
            has_few_extras = len(tokens) - len(expected) <= _MAX_EXTRA_TOKENS
            if expected <= {*tokens} and (has_few_extras or {tokens[0], tokens[-1]} <= expected):
                candidates[person].add(student)
    return candidates


def _is_one_person(persons: list[str], logged: Names) -> bool:
    id_count = sum(not person.startswith(NAME_ONLY_PREFIX) for person in persons)
    spellings = {frozenset(tokenize_name(logged[person])) for person in persons}
    return id_count <= 1 and len(spellings) == 1
