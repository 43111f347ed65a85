"""Add the scope columns of keys and contacts, and never reuse an id that a route accepts."""

from collections import defaultdict

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

COURSES = sa.JSON(none_as_null=True)


def upgrade() -> None:
    op.add_column("keys", sa.Column("identity", sa.Text()))
    op.add_column("keys", sa.Column("outlook_courses", COURSES))
    op.add_column("contacts", sa.Column("scope_courses", COURSES))
    _fill_scope_courses()
    _revoke_unshared_outlooks()
    if op.get_bind().dialect.name == "sqlite":
        for table in ("contacts", "judgements", "decisions", "stimuli"):
            options = {"sqlite_autoincrement": True}
            with op.batch_alter_table(table, recreate="always", table_kwargs=options):
                pass


def _fill_scope_courses() -> None:
    """Use `courses`, or if that is empty, the courses that the author's keys are limited to."""
    op.execute("UPDATE contacts SET scope_courses = courses WHERE CAST(courses AS TEXT) <> '[]'")
    keys = sa.text(
        "SELECT dataset, COALESCE(advisor, name) AS author, courses FROM keys "
        "WHERE role = 'advisor' AND kind = 'key'"
    ).columns(courses=COURSES)
    limits = defaultdict(list)
    for dataset, author, courses in op.get_bind().execute(keys):
        limits[dataset, author].append(courses)
    update = sa.text(
        "UPDATE contacts SET scope_courses = :courses "
        "WHERE dataset = :dataset AND advisor = :author AND scope_courses IS NULL"
    ).bindparams(sa.bindparam("courses", type_=COURSES))
    for (dataset, author), course_lists in limits.items():
        if all(course_lists):
            courses = sorted(set().union(*course_lists))
            op.execute(update.bindparams(dataset=dataset, author=author, courses=courses))


def _revoke_unshared_outlooks() -> None:
    op.execute(
        "UPDATE keys SET outlook_courses = '[]' WHERE role = 'student' AND EXISTS ("
        "SELECT 1 FROM audit_log WHERE audit_log.dataset = keys.dataset "
        "AND action = 'sharing.off' AND audit_log.at > keys.created_at)"
    )
