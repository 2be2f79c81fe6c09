"""Factors for classes, held-out rows and recipes; a run's place in a search; imported sweeps; and
each data set's count of classes."""

import numpy as np
import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

MOST_CLASSES = 1000
# What every earlier run did, in terms of the new factors.
FILLED = {
    "validation": 0.0,
    "test": 0.0,
    "init_scale": 1.0,
    "passes": None,
    "lr_schedule": "constant",
    "warmup": 0.0,
    "clip_norm": None,
    "averaging": "none",
    "ema_decay": None,
}
DEFINITIONS = sa.table("definitions", sa.column("sweep_id"), sa.column("levels", sa.JSON()))
DATASETS = sa.table(
    "datasets", sa.column("id"), sa.column("name"), sa.column("document", sa.JSON())
)
CHUNK = sa.text(
    "SELECT content FROM dataset_chunks WHERE dataset_id = :id AND position = :position"
)


def upgrade() -> None:
    op.add_column("runs", sa.Column("n_classes", sa.BigInteger()))
    for name, value in FILLED.items():
        op.add_column("runs", sa.Column(name, sa.Text() if isinstance(value, str) else sa.Double()))
    filled = ", ".join(f"{name} = {value!r}" for name, value in FILLED.items() if value is not None)
    op.execute(f"UPDATE runs SET {filled}, n_classes = CASE WHEN dataset IS NULL THEN 2 END")
    op.add_column("runs", sa.Column("phase", sa.Text(), nullable=False, server_default="final"))
    op.add_column("runs", sa.Column("entry", sa.Text()))
    op.add_column("runs", sa.Column("study", sa.Integer()))
    op.add_column("runs", sa.Column("trial", sa.Integer()))
    op.add_column("definitions", sa.Column("plugins", sa.JSON()))
    op.add_column(
        "sweeps",
        sa.Column("imported", sa.Boolean(), nullable=False, server_default=sa.text("false")),
    )
    having = sa.text("metrics IS NOT NULL")
    op.create_index(
        "ix_runs_with_metrics", "runs", ["sweep_id"], sqlite_where=having, postgresql_where=having
    )

    connection = op.get_bind()
    for sweep_id in connection.scalars(sa.select(DEFINITIONS.c.sweep_id)).all():
        own = DEFINITIONS.c.sweep_id == sweep_id
        levels = connection.execute(sa.select(DEFINITIONS.c.levels).where(own)).scalar_one()
        n_classes = 2 if levels["dataset"] == [None] else None
        levels |= {name: [value] for name, value in (FILLED | {"n_classes": n_classes}).items()}
        connection.execute(sa.update(DEFINITIONS).where(own).values(levels=levels))

    whole = sa.select(DATASETS.c.id).where(DATASETS.c.name.is_not(None))
    for dataset_id in connection.scalars(whole).all():
        own = DATASETS.c.id == dataset_id
        document = connection.execute(sa.select(DATASETS.c.document).where(own)).scalar_one()
        shape = document["n_samples"], document["n_features"] + 1
        document["n_classes"] = _count_classes(connection, dataset_id, *shape)
        connection.execute(sa.update(DATASETS).where(own).values(document=document))


def _count_classes(connection: sa.Connection, dataset_id: str, rows: int, width: int) -> int | None:
    """The table is read a chunk at a time, and only until its target shows itself no class."""
    values, position, read = np.empty(0), 0, 0
    while content := connection.scalar(CHUNK, {"id": dataset_id, "position": position}):
        numbers = np.frombuffer(content, "<f8")
        values = np.union1d(values, numbers[(width - 1 - read) % width :: width])
        position, read = position + 1, read + len(numbers)
        is_whole = np.array_equal(values, values.round())
        if len(values) > 2 and not (is_whole and len(values) <= min(MOST_CLASSES, rows - 1)):
            return None
    return len(values) if len(values) > 1 else None
