"""Add LTI registration links, and each platform's connector and whole-course option."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("lti_platforms", sa.Column("connector", sa.Text()))
    op.add_column(
        "lti_platforms",
        sa.Column("whole_course_access", sa.Boolean(), nullable=False, server_default=sa.false()),
    )
    op.create_table(
        "lti_registration_links",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("dataset", sa.Text(), nullable=False),
        sa.Column("connector", sa.Text()),
        sa.Column("identify_by", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("whole_course_access", sa.Boolean(), nullable=False),
        sa.Column("key_id", sa.Text(), nullable=False),
        sa.Column("created_by", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("expires_at", sa.DateTime(), nullable=False),
        sa.Column("used_at", sa.DateTime()),
        sa.PrimaryKeyConstraint("id", name="lti_registration_links_pk"),
        sa.UniqueConstraint("digest", name="lti_registration_links_digest_uq"),
        sa.ForeignKeyConstraint(
            ["dataset"],
            ["datasets.name"],
            name="lti_registration_links_dataset_fk",
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["key_id"], ["keys.id"], name="lti_registration_links_key_id_fk", ondelete="CASCADE"
        ),
    )
