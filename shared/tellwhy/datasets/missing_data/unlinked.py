"""Finds the students who may own a course's unmatched rows, and whose activity is thus unknown."""

import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from tellwhy.datasets.name_matching import tokenize_name

ACCOUNT_SWITCH_DAYS = 7
RECENT_DAYS = 14


@dataclass(frozen=True)
class AccountActivity:
    """The rows of a student, or of an unmatched account, up to the snapshot's day."""

    person: str
    name: str | None = None
    event_count: int = 0
    first_day: int | None = None
    last_day: int | None = None
    last_submission_day: int | None = None
    alias_kinds: Collection[str] = ()


def find_unlinked_students(
    students: Collection[AccountActivity], accounts: Collection[AccountActivity], as_of_day: int
) -> Iterator[str]:
    """Yield each student who may own one of the unmatched `accounts`.

    Staff and former students are unmatched too, so an account alone is no evidence: otherwise an
    idle student would never be flagged.
    """
    has_submissions = any(student.last_submission_day is not None for student in students)
    alias_kinds = {kind for student in students for kind in student.alias_kinds}
    for student in students:
        if any(
            _may_own(student, account, as_of_day, has_submissions, alias_kinds)
            for account in accounts
        ):
            yield student.person


def _may_own(
    student: AccountActivity,
    account: AccountActivity,
    as_of_day: int,
    has_submissions: bool,
    alias_kinds: Collection[str],
) -> bool:
    kind = account.person.partition(":")[0]
    has_other_account = kind in student.alias_kinds
    if account.first_day is None or account.last_day is None:  # only submissions are unmatched
        return bool(student.event_count) and student.last_submission_day is None
    if account.name and _fold_name(account.name) == _fold_name(student.name or student.person):
        return not has_other_account and student.event_count < account.event_count

    # The student has no events, or theirs end as the account's begin.
    if student.last_day is not None and not (
        0 <= account.first_day - student.last_day <= ACCOUNT_SWITCH_DAYS
        and account.last_day - account.first_day >= ACCOUNT_SWITCH_DAYS
    ):
        return False
    if account.last_submission_day is not None and account.last_day > as_of_day - RECENT_DAYS:
        return True  # a current student, neither staff nor withdrawn
    if account.name and student.name:
        return not has_other_account and bool(_fold_name(account.name) & _fold_name(student.name))
    submission_day = student.last_submission_day
    if submission_day is not None and submission_day > max(account.first_day, 0):
        return True  # submitted work without a click
    return not has_other_account and (kind in alias_kinds or not has_submissions)


def _fold_name(name: str) -> frozenset[str]:
    """Return the tokens of `name` without accents or hyphens, on which an exact match fails."""
    letters = (c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    return frozenset(tokenize_name("".join(letters).replace("-", " ")))
