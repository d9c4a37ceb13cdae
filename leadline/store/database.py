"""Connections and transactions, on SQLite or PostgreSQL."""

import json
import logging
import os
import shutil
import sqlite3
import threading
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, Engine, create_engine, event, func, make_url, select, text
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DatabaseError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from sqlmodel import Session, SQLModel
from sqlmodel.sql.expression import SelectOfScalar

from leadline.config.settings import Settings
from leadline.errors import InputError
from leadline.net.retry import retry
from leadline.store import schema
from leadline.store.columns import JsonText, new_id
from leadline.store.faults import UNREACHABLE, ended_as_unreachable, first_line, is_disk_full, is_lock_timeout
from leadline.store.tables import Blob

__all__ = ["UNREACHABLE", "Database", "database_url", "first_line", "insert", "lock", "open_database", "read_page"]

log = logging.getLogger(__name__)
T = TypeVar("T")
_RETRY_SECONDS = 120
# Both ends notice a lost machine in 25 s. By default it would keep its connections for two hours.
_KEEPALIVES = {"keepalives_idle": 10, "keepalives_interval": 5, "keepalives_count": 3}
_CONNECTIONS, _WRITERS = 15, 11
_TURN_SECONDS, _GIVE_WAY_SECONDS = 60, 0.02
_SPARE_BYTES = 1024**2
_PRAGMAS = (
    "journal_mode=WAL",
    "synchronous=NORMAL",
    "foreign_keys=ON",
    "secure_delete=ON",
    "journal_size_limit=16777216",
)
# Alembic keeps the migration that is under way in globals, so a process can run only one at a time.
_opening = threading.Lock()
_FILE = "leadline.db"
# Not `*`, since the home may be a folder that holds the user's own files too.
_GIT_IGNORE = f"# Leadline's database holds your questions and answers.\n/{_FILE}*\n/.gitignore\n"
_BOUNDS = """
SELECT set_config('idle_in_transaction_session_timeout', '{idle:.0f}', true),
    set_config('lock_timeout', '{wait:.0f}', true), set_config('application_name', 'leadline writing', true)
"""
# The server's own limit holds only between statements. A process may also be paused in the middle of one.
_END_STALLED = text("""
SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
WHERE application_name = 'leadline writing' AND datname = current_database() AND usename = current_user
    AND wait_event_type = 'Client' AND state_change < now() - make_interval(secs => :seconds)
""")


class Database:
    def __init__(self, url: URL, lease_seconds: float = 20) -> None:
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.engine = _sqlite_engine(url) if self.is_sqlite else _postgres_engine(url)
        self.was_full = False
        """Whether a write has failed for lack of space, since this was last set to false."""
        self._writer = self.engine.execution_options(writes=True)
        self._idle_seconds = max(lease_seconds / 2, 2)
        # SQLite makes a waiting writer poll, where a lock hands over at once. On PostgreSQL, writers that wait for
        # a lock must leave connections for readers.
        self._turn = threading.RLock() if self.is_sqlite else threading.Semaphore(_WRITERS)

    @contextmanager
    def read(self) -> Iterator[Session]:
        with Session(self.engine, expire_on_commit=False) as session:
            yield session

    @contextmanager
    def write(self, *, bounded: bool = True) -> Iterator[Session]:
        """One transaction, committed unless the block raises. Never open one inside another.

        PostgreSQL ends it if it idles for half a lease, so that a process which is paused holds up no other.
        """
        if not self._turn.acquire(timeout=_TURN_SECONDS):
            raise PoolTimeoutError("other writers kept the database busy")
        try:
            with Session(self._writer, expire_on_commit=False) as session, session.begin():
                if bounded and not self.is_sqlite:
                    idle = 1000 * self._idle_seconds
                    session.connection().exec_driver_sql(_BOUNDS.format(idle=idle, wait=1.5 * idle))
                yield session
        except OperationalError as error:
            self.was_full |= is_disk_full(error)
            if is_lock_timeout(error) and not self.is_sqlite:
                self._end_stalled_writers()
            raise
        finally:
            self._turn.release()

    def give_way(self) -> None:
        """Pause between two of many transactions. SQLite keeps no queue, so another writer might never get in."""
        if self.is_sqlite:
            time.sleep(_GIVE_WAY_SECONDS)

    def empty_log(self) -> None:
        """Have SQLite drop its log, which holds earlier states of rows. A long read may keep it from doing so."""
        if self.is_sqlite:
            with closing(sqlite3.connect(self.engine.url.database or "", timeout=0.5)) as connection:
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def lacks_space(self) -> bool:
        """Tell whether the disk is full. Nothing is written to find out, unless a write has failed that way."""
        if self.is_sqlite and shutil.disk_usage(self.engine.url.database or "").free < _SPARE_BYTES:
            return True
        if self.was_full:
            self.was_full = False
            with suppress(OperationalError), self.write() as session:
                trial = Blob(id=new_id("trial"), data=os.urandom(_SPARE_BYTES))
                session.add(trial)
                session.flush()
                session.delete(trial)
        return self.was_full

    def _end_stalled_writers(self) -> None:
        with self.read() as session:
            if ended := session.connection().scalar(_END_STALLED, {"seconds": self._idle_seconds}):
                log.warning("%d transactions were ended, as their process has stopped with its locks held", ended)

    def persist(self, change: Callable[[Session], T]) -> T:
        """Run a transaction, waiting out a restart of the database. It must be safe to run twice."""
        return _with_retries(self.write, change)

    def look(self, query: Callable[[Session], T]) -> T:
        """Read, waiting out a restart of the database."""
        return _with_retries(self.read, query)


def _with_retries(begin: Callable[[], AbstractContextManager[Session]], use: Callable[[Session], T]) -> T:
    def attempt() -> T:
        try:
            with begin() as session:
                return use(session)
        except UNREACHABLE as error:
            log.warning(
                "%s: %s",
                "The disk is full" if is_disk_full(error) else "The database did not answer",
                first_line(error),
            )
            raise

    return retry(attempt, lambda error: isinstance(error, UNREACHABLE), seconds=_RETRY_SECONDS, longest=1)


def open_database(settings: Settings) -> Database:
    """Connect, and bring the tables up to date."""
    try:
        with _opening:
            db = Database(url := database_url(settings), settings.lease_seconds)
            with db.read() as session:
                behind = schema.is_behind(session.connection())
            if behind:
                with db.write(bounded=False) as session:
                    lock(session, "schema")
                    schema.upgrade(session.connection())
    except DatabaseError as error:
        setting = "LEADLINE_DATABASE_URL" if settings.database_url else "LEADLINE_HOME"
        place = url.set(query={}).render_as_string()
        raise InputError(f"{setting}: cannot use the database at {place}: {first_line(error)}") from None
    return db


def lock(session: Session, name: str) -> None:
    """Hold a named lock until the transaction ends. On SQLite every write transaction is alone already."""
    if session.get_bind().dialect.name == "postgresql":
        session.connection().execute(select(func.pg_advisory_xact_lock(zlib.crc32(name.encode()))))


def insert(session: Session, table: type[SQLModel]) -> postgresql.Insert | sqlite.Insert:
    """An INSERT that can take an ON CONFLICT clause."""
    return (postgresql if session.get_bind().dialect.name == "postgresql" else sqlite).insert(table)  # type: ignore[no-any-return]


def read_page(session: Session, query: SelectOfScalar[T], limit: int, offset: int) -> tuple[Sequence[T], int]:
    """Return one page of a query's rows, and how many it has in all."""
    total = session.scalar(select(func.count()).select_from(query.order_by(None).subquery()))
    return session.exec(query.limit(limit).offset(offset)).all(), total or 0


def database_url(settings: Settings) -> URL:
    if not settings.database_url:
        return URL.create("sqlite", database=str(_private_file(settings.home)))
    fix = "write it as postgresql://USER:PASSWORD@HOST/NAME, or unset it for the embedded database"
    try:
        url = make_url(settings.database_url)
    except (ArgumentError, ValueError):
        raise InputError(f"LEADLINE_DATABASE_URL is not a URL; {fix}") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise InputError(f"LEADLINE_DATABASE_URL names neither PostgreSQL nor a SQLite file; {fix}")
    return url


def _private_file(home: Path) -> Path:
    """Return the database's file in the home, out of reach of git and of other users. SQLite's logs follow its mode."""
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (home / _FILE).exists():
            (home / _FILE).touch(mode=0o600)
        if not (home / ".gitignore").exists():
            (home / ".gitignore").touch(mode=0o600)
            (home / ".gitignore").write_text(_GIT_IGNORE)
    except OSError as error:
        raise InputError(f"LEADLINE_HOME: cannot make {home} ({error.strerror}); name a writable folder") from None
    for file in home.glob(f"{_FILE}*"):
        with suppress(OSError):  # it is another user's, or SQLite has just removed it
            file.chmod(0o600)
    return home.resolve() / _FILE


_ENCODER = json.JSONEncoder(separators=(",", ":"), allow_nan=False)


def _dumps(value: Any) -> str:
    return value if isinstance(value, JsonText) else _ENCODER.encode(value)


def _postgres_engine(url: URL) -> Engine:
    engine = create_engine(
        url,
        json_serializer=_dumps,
        hide_parameters=True,
        pool_pre_ping=True,
        pool_size=10,
        max_overflow=_CONNECTIONS - 10,
        connect_args={"connect_timeout": 5, **_KEEPALIVES},
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.execute("; ".join(f"SET tcp_{name} = {value}" for name, value in _KEEPALIVES.items()))
        connection.execute("SET idle_in_transaction_session_timeout = '10min'")
        connection.commit()

    event.listen(engine, "handle_error", ended_as_unreachable)
    return engine


def _sqlite_engine(url: URL) -> Engine:
    engine = create_engine(
        url, json_serializer=_dumps, hide_parameters=True, pool_size=16, max_overflow=-1, connect_args={"timeout": 60}
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.isolation_level = None
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        # A reader that turns writer fails at once if another wrote meanwhile, so writers say so up front.
        connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.get_execution_options().get("writes") else "BEGIN")

    return engine
