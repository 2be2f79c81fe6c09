"""What unfinished runs have saved, and when each attempt began."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("runs", sa.Column("claimed_at", sa.Double()))
    op.create_table(
        "snapshots",
        sa.Column("run_id", ID, nullable=False),
        sa.Column("sweep_id", ID, nullable=False),
        sa.Column("column_names", sa.Text(), nullable=False),
        sa.Column("points", sa.LargeBinary(), nullable=False),
        sa.Column("refusal", sa.Text()),
        sa.Column("origin", sa.Text()),
        sa.Column("content", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("run_id", name="pk_snapshots"),
        sa.ForeignKeyConstraint(
            ["run_id"], ["runs.id"], name="fk_snapshots_run_id", ondelete="CASCADE"
        ),
    )
    op.create_index("ix_snapshots_sweep_id", "snapshots", ["sweep_id"])
