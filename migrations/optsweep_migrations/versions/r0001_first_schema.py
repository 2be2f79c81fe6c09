"""Sweeps, runs, traces, workers, tokens and data sets."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "datasets",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("name", sa.Text()),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("touched_at", sa.Double(), nullable=False),
        sa.Column("document", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_datasets")),
        sa.UniqueConstraint("name", name=op.f("uq_datasets_name")),
    )
    op.create_table(
        "sweeps",
        sa.Column("id", ID, nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("visibility", sa.Text(), nullable=False),
        sa.Column("code_version", sa.Text(), nullable=False),
        sa.Column("total", sa.Integer(), nullable=False),
        sa.Column("done", sa.Integer(), server_default="0", nullable=False),
        sa.Column("failed", sa.Integer(), server_default="0", nullable=False),
        sa.Column("cancelled", sa.Integer(), server_default="0", nullable=False),
        sa.Column("reused", sa.Integer(), server_default="0", nullable=False),
        sa.Column("revision", sa.Integer(), server_default="0", nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("touched_at", sa.Double(), nullable=False),
        sa.Column("finished_at", sa.Double()),
        sa.Column("idempotency_key", sa.Text()),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_sweeps")),
        sa.UniqueConstraint(
            "owner", "idempotency_key", name=op.f("uq_sweeps_owner_idempotency_key")
        ),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "ix_sweeps_active",
        "sweeps",
        ["id"],
        sqlite_where=sa.text("finished_at IS NULL"),
        postgresql_where=sa.text("finished_at IS NULL"),
    )
    op.create_index(
        "ix_sweeps_hidden",
        "sweeps",
        ["id"],
        sqlite_where=sa.text("visibility <> 'listed'"),
        postgresql_where=sa.text("visibility <> 'listed'"),
    )
    op.create_table(
        "tokens",
        sa.Column("id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("admin", sa.Boolean(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("revoked_at", sa.Double()),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_tokens")),
        sa.UniqueConstraint("digest", name=op.f("uq_tokens_digest")),
    )
    op.create_table(
        "workers",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("pid", sa.Integer(), nullable=False),
        sa.Column("device", sa.Text(), nullable=False),
        sa.Column("hardware", sa.Text(), nullable=False),
        sa.Column("threads", sa.Integer(), nullable=False),
        sa.Column("memory_bytes", sa.BigInteger(), nullable=False),
        sa.Column("code_version", sa.Text(), nullable=False),
        sa.Column("versions", sa.JSON(), nullable=False),
        sa.Column("plugins", sa.JSON(), nullable=False),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
        sa.Column("alive_until", sa.Double(), nullable=False),
        sa.Column("private_to", sa.Text()),
        sa.Column("only_sweep", ID),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_workers")),
    )
    op.create_table(
        "dataset_chunks",
        sa.Column("dataset_id", sa.Text(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["dataset_id"], ["datasets.id"], name=op.f("fk_dataset_chunks_dataset_id")
        ),
        sa.PrimaryKeyConstraint("dataset_id", "position", name=op.f("pk_dataset_chunks")),
    )
    op.create_table(
        "dataset_uses",
        sa.Column("sweep_id", ID, nullable=False),
        sa.Column("reference", sa.Text(), nullable=False),
        sa.Column("dataset_id", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["dataset_id"], ["datasets.id"], name=op.f("fk_dataset_uses_dataset_id")
        ),
        sa.ForeignKeyConstraint(["sweep_id"], ["sweeps.id"], name=op.f("fk_dataset_uses_sweep_id")),
        sa.PrimaryKeyConstraint("sweep_id", "reference", name=op.f("pk_dataset_uses")),
    )
    op.create_index(op.f("ix_dataset_uses_dataset_id"), "dataset_uses", ["dataset_id"])
    op.create_table(
        "definitions",
        sa.Column("sweep_id", ID, nullable=False),
        sa.Column("controls", sa.JSON(), nullable=False),
        sa.Column("varied", sa.JSON(), nullable=False),
        sa.Column("lanes", sa.JSON(), nullable=False),
        sa.Column("runs_per_problem", sa.Integer(), nullable=False),
        sa.Column("spec", sa.JSON(), nullable=False),
        sa.Column("layout", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["sweep_id"], ["sweeps.id"], name=op.f("fk_definitions_sweep_id")),
        sa.PrimaryKeyConstraint("sweep_id", name=op.f("pk_definitions")),
    )
    op.create_table(
        "runs",
        sa.Column("id", ID, nullable=False),
        sa.Column("sweep_id", ID, nullable=False),
        sa.Column("ordinal", sa.Integer(), nullable=False),
        sa.Column("lane", sa.Integer(), nullable=False),
        sa.Column("state", sa.Text(), server_default="pending", nullable=False),
        sa.Column("attempt", sa.Integer(), server_default="0", nullable=False),
        sa.Column("strikes", sa.Integer(), server_default="0", nullable=False),
        sa.Column("worker_id", sa.Text()),
        sa.Column("lease_until", sa.Double()),
        sa.Column("deadline", sa.Double()),
        sa.Column("finished_at", sa.Double()),
        sa.Column("reused", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        sa.Column("hardware", sa.Text()),
        sa.Column("dataset", sa.Text()),
        sa.Column("seed", sa.BigInteger()),
        sa.Column("n_features", sa.BigInteger()),
        sa.Column("n_samples", sa.BigInteger()),
        sa.Column("condition_number", sa.Double()),
        sa.Column("largest_eigenvalue", sa.Double()),
        sa.Column("noise", sa.Double()),
        sa.Column("spectrum", sa.Text()),
        sa.Column("rotate", sa.Boolean()),
        sa.Column("intercept", sa.Boolean()),
        sa.Column("standardize", sa.Boolean()),
        sa.Column("l2", sa.Double()),
        sa.Column("dtype", sa.Text()),
        sa.Column("device", sa.Text()),
        sa.Column("engine", sa.Text()),
        sa.Column("model", sa.Text()),
        sa.Column("width", sa.BigInteger()),
        sa.Column("depth", sa.BigInteger()),
        sa.Column("activation", sa.Text()),
        sa.Column("optimizer", sa.Text()),
        sa.Column("lr", sa.Double()),
        sa.Column("lr_scale", sa.Double()),
        sa.Column("steps", sa.BigInteger()),
        sa.Column("batch_size", sa.BigInteger()),
        sa.Column("optimizer_name", sa.Text()),
        sa.Column("optimizer_options", sa.Text()),
        sa.Column("outcome", sa.Text()),
        sa.Column("stop_reason", sa.Text()),
        sa.Column("note", sa.Text()),
        sa.Column("steps_taken", sa.BigInteger()),
        sa.Column("initial_loss", sa.Double()),
        sa.Column("final_loss", sa.Double()),
        sa.Column("optimal_loss", sa.Double()),
        sa.Column("relative_gap", sa.Double()),
        sa.Column("parameter_error", sa.Double()),
        sa.Column("oscillation", sa.Double()),
        sa.Column("mean_gradient_norm", sa.Double()),
        sa.Column("final_gradient_norm", sa.Double()),
        sa.Column("gradient_evaluations", sa.BigInteger()),
        sa.Column("data_passes", sa.Double()),
        sa.Column("passes_to_tolerance", sa.Double()),
        sa.Column("state_bytes", sa.BigInteger()),
        sa.Column("seconds", sa.Double()),
        sa.Column("seconds_to_tolerance", sa.Double()),
        sa.Column("seconds_basis", sa.Text()),
        sa.Column("measured_condition_number", sa.Double()),
        sa.Column("smoothness", sa.Double()),
        sa.Column("strong_convexity", sa.Double()),
        sa.Column("row_smoothness", sa.Double()),
        sa.Column("rank", sa.BigInteger()),
        sa.Column("effective_lr", sa.Double()),
        sa.Column("effective_beta", sa.Double()),
        sa.Column("effective_batch_size", sa.BigInteger()),
        sa.Column("effective_intercept", sa.Boolean()),
        sa.Column("effective_engine", sa.Text()),
        sa.Column("stability_limit", sa.Double()),
        sa.Column("predicted_stable", sa.Boolean()),
        sa.Column("result_key", sa.LargeBinary()),
        sa.Column("error", sa.Text()),
        sa.ForeignKeyConstraint(["sweep_id"], ["sweeps.id"], name=op.f("fk_runs_sweep_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_runs")),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "ix_runs_pending",
        "runs",
        ["sweep_id", "lane", "ordinal"],
        sqlite_where=sa.text("state = 'pending'"),
        postgresql_where=sa.text("state = 'pending'"),
    )
    op.create_index(
        "ix_runs_result_key",
        "runs",
        ["result_key"],
        sqlite_where=sa.text("result_key IS NOT NULL"),
        postgresql_where=sa.text("result_key IS NOT NULL"),
    )
    op.create_index(
        "ix_runs_running",
        "runs",
        ["sweep_id", "ordinal"],
        sqlite_where=sa.text("state = 'running'"),
        postgresql_where=sa.text("state = 'running'"),
    )
    op.create_index(op.f("ix_runs_sweep_id_id"), "runs", ["sweep_id", "id"])
    op.create_table(
        "traces",
        sa.Column("run_id", ID, nullable=False),
        sa.Column("worker", sa.Text(), nullable=False),
        sa.Column("threads", sa.Integer(), nullable=False),
        sa.Column("versions", sa.JSON(), nullable=False),
        sa.Column("task_id", sa.Text()),
        sa.Column("points", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["run_id"], ["runs.id"], name=op.f("fk_traces_run_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("run_id", name=op.f("pk_traces")),
    )
