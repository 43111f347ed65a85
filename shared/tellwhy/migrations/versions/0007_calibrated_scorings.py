"""A scoring records whether its risks are probabilities."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    column = sa.Column[bool]("calibrated", sa.Boolean(), nullable=False, server_default=sa.true())
    op.add_column("scorings", column)
