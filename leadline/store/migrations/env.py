"""Alembic's entry point. Migrations run on the connection, and in the transaction, that `schema.upgrade` hands in."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], render_as_batch=True)
with context.begin_transaction():
    context.run_migrations()
