"""Sweeps that can gain runs, traces with named columns, further metrics, and models' options.

The database itself does all the work that grows with the runs, so memory stays bounded. No trace
is rewritten: its new column takes a default.
"""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TRACE_COLUMNS = "step,loss,gradient_norm,data_passes,relative_gap"
MOST_LEVELS = 100

FILL_RUNS = """
UPDATE runs SET
    model_name = model,
    model_options = CASE WHEN model = 'mlp'
        THEN '{"width": ' || width || ', "depth": ' || depth
            || ', "activation": "' || activation || '"}'
        ELSE '{}' END,
    problem_end = (ordinal / :runs_per_problem + 1) * :runs_per_problem,
    method_number = ordinal % :runs_per_problem
WHERE sweep_id = :sweep
"""
LIST_VARIANTS = """
INSERT INTO variants (sweep_id, factor, position, label, name, options)
SELECT sweep_id, '{0}', min(ordinal), {0}, {0}_name, {0}_options
FROM runs GROUP BY sweep_id, {0}, {0}_name, {0}_options
"""


def upgrade() -> None:
    op.add_column(
        "sweeps", sa.Column("admission", sa.Text(), nullable=False, server_default="sealed")
    )
    op.add_column(
        "traces", sa.Column("column_names", sa.Text(), nullable=False, server_default=TRACE_COLUMNS)
    )
    op.add_column("definitions", sa.Column("levels", sa.JSON()))
    for name in ("problem_end", "method_number"):
        op.add_column("runs", sa.Column(name, sa.Integer(), nullable=False, server_default="0"))
    for name in ("model_name", "model_options", "metrics"):
        op.add_column("runs", sa.Column(name, sa.Text()))
    op.create_table(
        "variants",
        sa.Column("sweep_id", ID, nullable=False),
        sa.Column("factor", sa.Text(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("options", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["sweep_id"], ["sweeps.id"], name=op.f("fk_variants_sweep_id")),
        sa.PrimaryKeyConstraint("sweep_id", "factor", "position", name=op.f("pk_variants")),
    )

    _fill_each_sweep()
    for factor in ("optimizer", "model"):
        op.execute(LIST_VARIANTS.format(factor))
    # These gave a run's factors from its position. Every run has always held its own as well.
    op.drop_column("definitions", "layout")
    op.drop_column("definitions", "runs_per_problem")


def _fill_each_sweep() -> None:
    connection = op.get_bind()
    definitions = sa.table(
        "definitions",
        sa.column("sweep_id"),
        sa.column("runs_per_problem"),
        sa.column("layout", sa.JSON()),
        sa.column("levels", sa.JSON()),
    )
    for sweep_id in connection.scalars(sa.select(definitions.c.sweep_id)).all():
        own = definitions.c.sweep_id == sweep_id
        stored = connection.execute(sa.select(definitions).where(own)).one()
        levels = {
            factor: list(dict.fromkeys(values))[:MOST_LEVELS]
            for factor, (_, values) in stored.layout.items()
            if factor != "optimizer_name"
        }
        connection.execute(sa.update(definitions).where(own).values(levels=levels))
        parameters = {"sweep": sweep_id, "runs_per_problem": stored.runs_per_problem}
        connection.execute(sa.text(FILL_RUNS), parameters)
