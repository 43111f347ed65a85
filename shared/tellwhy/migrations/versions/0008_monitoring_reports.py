"""Monitoring reports."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "monitoring_reports",
        sa.Column("scoring", sa.Text(), nullable=False),
        sa.Column("dataset_version", sa.Integer(), nullable=False),
        sa.Column("checked_at", sa.DateTime(), nullable=False),
        sa.Column("outcome_digest", sa.Text(), nullable=True),
        sa.Column("drift", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("outcome", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("drift_score", sa.Double(), nullable=True),
        sa.Column("auc", sa.Double(), nullable=True),
        sa.Column("calibration_error", sa.Double(), nullable=True),
        sa.Column("max_fairness_gap", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(
            ["scoring"],
            ["scorings.id"],
            name=op.f("monitoring_reports_scoring_fk"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("scoring", name=op.f("monitoring_reports_pk")),
    )
