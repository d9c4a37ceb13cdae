"""Monitors, their answers and their alerts."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "monitor",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("settings", sa.JSON(), nullable=False),
        sa.Column("answers", SERIAL, nullable=False),
        sa.Column("judged", SERIAL, nullable=False),
        sa.Column("answers_evaluated", SERIAL, nullable=False),
        sa.Column("judged_evaluated", SERIAL, nullable=False),
        sa.Column("rates", sa.JSON(), nullable=False),
        sa.Column("problems", sa.JSON(), nullable=False),
        sa.Column("mutes", sa.JSON(), nullable=False),
        sa.Column("judge", sa.JSON(), nullable=True),
        sa.Column("budget_day", sa.String(), nullable=False),
        sa.Column("budget_used", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("last_answer_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("check_at", sa.DateTime(timezone=True), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "monitor_alert",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("monitor_id", sa.String(), nullable=False),
        sa.Column("rule", sa.String(), nullable=False),
        sa.Column("severity", sa.String(), nullable=False),
        sa.Column("finding", sa.JSON(), nullable=False),
        sa.Column("resolution", sa.JSON(), nullable=True),
        sa.Column("announced", sa.Boolean(), nullable=False),
        sa.Column("fired_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("resolved_at", sa.DateTime(timezone=True), nullable=True),
        sa.ForeignKeyConstraint(["monitor_id"], ["monitor.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_monitor_alert_fired_at"), "monitor_alert", ["fired_at"], unique=False)
    op.create_index("ix_monitor_alert_open", "monitor_alert", ["monitor_id", "resolved_at"], unique=False)
    op.create_table(
        "monitor_answer",
        sa.Column("monitor_id", sa.String(), nullable=False),
        sa.Column("position", SERIAL, nullable=False),
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("release", sa.String(), nullable=True),
        sa.Column("trace_id", sa.String(), nullable=True),
        sa.Column("strata", sa.JSON(), nullable=False),
        sa.Column("counts", sa.JSON(), nullable=False),
        sa.Column("fault", sa.String(), nullable=True),
        sa.Column("judging", sa.String(), nullable=True),
        sa.Column("faithfulness", sa.Float(), nullable=True),
        sa.Column("judged_position", SERIAL, nullable=True),
        sa.ForeignKeyConstraint(["monitor_id"], ["monitor.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("monitor_id", "position"),
    )
    op.create_index("ix_monitor_answer_fault", "monitor_answer", ["monitor_id", "fault", "position"], unique=False)
    op.create_index("ix_monitor_answer_id", "monitor_answer", ["monitor_id", "id"], unique=True)
    op.create_index("ix_monitor_answer_judged", "monitor_answer", ["monitor_id", "judged_position"], unique=False)
    op.create_index("ix_monitor_answer_judging", "monitor_answer", ["monitor_id", "judging", "position"], unique=False)
    op.create_table(
        "monitor_block",
        sa.Column("monitor_id", sa.String(), nullable=False),
        sa.Column("number", SERIAL, nullable=False),
        sa.Column("start", sa.DateTime(timezone=True), nullable=False),
        sa.Column("end", sa.DateTime(timezone=True), nullable=False),
        sa.Column("answers", sa.Integer(), nullable=False),
        sa.Column("tallies", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["monitor_id"], ["monitor.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("monitor_id", "number"),
    )
    op.create_table(
        "monitor_drift",
        sa.Column("monitor_id", sa.String(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["monitor_id"], ["monitor.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("monitor_id"),
    )
    op.create_table(
        "monitor_duty",
        sa.Column("monitor_id", sa.String(), nullable=False),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("held_until", sa.DateTime(timezone=True), nullable=True),
        sa.Column("holder", sa.String(), nullable=True),
        sa.Column("state", sa.JSON(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("error", sa.String(), nullable=True),
        sa.Column("ran_at", sa.DateTime(timezone=True), nullable=True),
        sa.ForeignKeyConstraint(["monitor_id"], ["monitor.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("monitor_id", "kind"),
    )
    op.create_table(
        "monitor_question",
        sa.Column("monitor_id", sa.String(), nullable=False),
        sa.Column("position", SERIAL, nullable=False),
        sa.Column("question", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["monitor_id"], ["monitor.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("monitor_id", "position"),
    )
    op.create_table(
        "monitor_text",
        sa.Column("monitor_id", sa.String(), nullable=False),
        sa.Column("position", SERIAL, nullable=False),
        sa.Column("received_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("answer", sa.JSON(), nullable=False),
        sa.Column("citations", sa.JSON(), nullable=False),
        sa.Column("judgement", sa.JSON(), nullable=True),
        sa.ForeignKeyConstraint(["monitor_id"], ["monitor.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("monitor_id", "position"),
    )
    op.create_index("ix_monitor_text_age", "monitor_text", ["monitor_id", "received_at"], unique=False)
