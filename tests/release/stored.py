"""Restores a release's recorded database, and compares what it served then with what it serves today."""

import re
import sqlite3
from contextlib import closing
from importlib.resources import files

import psycopg
import pytest
from alembic import command as alembic
from alembic.config import Config
from sqlalchemy import create_engine

# Whatever today's date, the service has been down for long: every lease has run out, and all that waited is due.
_TIME_PASSES = """
UPDATE unit SET deadline = '2020-01-01 00:00:00.000000' WHERE deadline IS NOT NULL;
UPDATE outbox SET due_at = '2020-01-01 00:00:00.000000' WHERE state = 'pending';
UPDATE webhook_delivery SET sending_until = NULL;
UPDATE schedule SET next_at = '2020-01-01 02:00:00.000000';
"""
# These change by themselves once the service is up, or with the date.
_MOVING = {"duties", "next_at", "next_runs", "unsent", "last_error", "total", "judged_today"}
# A monitor stores only the rules that its owner wrote. No recorded one wrote these, which were off and are now on.
_NEW_DEFAULTS = tuple(f".settings.rules.{rule}" for rule in ("abstention_rate", "empty_context_rate", "uncited_rate"))
# A result may be committed as a baseline, so it no longer repeats the questions.
_HOLDS_NO_QUESTION = re.compile(r"\.(scores|comparison)\.rag\.")


def differences(before, now, place=""):
    """Yield where `now` lacks or changes something of `before`. Items with an id or a key may be in any order."""
    if before is None and place.endswith(_NEW_DEFAULTS):
        before = 0.5
    if isinstance(before, dict) and isinstance(now, dict):
        for key in before.keys() - _MOVING - ({"question"} if _HOLDS_NO_QUESTION.search(place) else set()):
            yield from differences(before[key], now.get(key, "<missing>"), f"{place}.{key}")
    elif isinstance(before, list) and isinstance(now, list) and (label := _label(before)):
        yield from differences(*({item[label]: item for item in items} for items in (before, now)), place)
    elif isinstance(before, list) and isinstance(now, list) and len(before) == len(now):
        for index, pair in enumerate(zip(before, now, strict=True)):
            yield from differences(*pair, f"{place}[{index}]")
    elif now != (pytest.approx(before) if isinstance(before, float) else before):
        yield f"{place}: {before!r:.200} became {now!r:.200}"


def _label(items):
    return next((label for label in ("id", "key") if items and isinstance(items[0], dict) and label in items[0]), None)


def restore(dump, folder, postgres):
    """Restore it in the folder, or on the PostgreSQL server if one is given. Return the settings that open it."""
    environment = {"LEADLINE_HOME": str(folder), "LEADLINE_OUTBOUND_HOSTS": "127.0.0.1"}
    with closing(sqlite3.connect(folder / "leadline.db")) as database:
        database.executescript(f"{dump}\n{_TIME_PASSES}")
        if postgres:
            environment["LEADLINE_DATABASE_URL"] = _copy(database, postgres.new_database())
    return environment


def _copy(database, url):
    """Put the rows into PostgreSQL at the released schema, and return its URL."""
    engine = create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    with engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(files("leadline") / "store" / "migrations"))
        alembic.upgrade(config, database.execute("SELECT version_num FROM alembic_version").fetchone()[0])
    engine.dispose()
    tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'alembic_version'")
    # As a replica it checks no foreign keys, so the tables may come in any order.
    with psycopg.connect(url, options="-c timezone=UTC -c session_replication_role=replica") as target:
        for (table,) in tables.fetchall():
            rows = database.execute(f'SELECT * FROM "{table}"')
            columns = ", ".join(f'"{column[0]}"' for column in rows.description)
            with target.cursor().copy(f'COPY "{table}" ({columns}) FROM STDIN') as copy:
                for row in rows:
                    copy.write_row(row)
        serials = "SELECT table_name, column_name FROM information_schema.columns WHERE column_default LIKE 'nextval%'"
        for table, column in target.execute(serials).fetchall():
            target.execute(f"SELECT setval(pg_get_serial_sequence('{table}', '{column}'), max({column})) FROM {table}")
    return url
