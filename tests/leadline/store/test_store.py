"""The store, on both databases."""

import importlib
import json
import pkgutil
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from datetime import timedelta

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text
from sqlmodel import SQLModel, select

import leadline
from leadline import outbox
from leadline.config.settings import Settings
from leadline.engine.jobs.create import add_units
from leadline.errors import InputError
from leadline.evaluations.base.plan import Work
from leadline.service import open_service
from leadline.store import blobs, leases
from leadline.store.columns import now
from leadline.store.database import UNREACHABLE, lock
from leadline.store.dispatch import choose_units
from leadline.store.tables import Job, Outbox, Unit
from tests.servers import wait_for


@pytest.fixture(autouse=True)
def _empty_databases_migrated_once():
    """This takes the place of the shared fixture, so that every database here goes through the migrations."""


def queue_up(service, name, units, cap=None, lane="llm"):
    with service.db.write() as session:
        session.add(Job(id=name, name=name, spec={}, inline={}, plan={}))
        session.flush()
        add_units(session, name, [Work("ruler", "gpu", lane, cap, [str(n)]) for n in range(units)])


def send(service):
    return service.db.persist(lambda session: choose_units(session, 20))


def claim(service, unit):
    return service.db.persist(lambda session: leases.claim(session, unit.id, 20))


def set_state(service, unit, state):
    with service.db.write() as session:
        session.get(Unit, unit.id).state = state


def test_the_migrations_make_exactly_the_models_tables(each_service):
    for module in pkgutil.walk_packages(leadline.__path__, "leadline."):
        if module.name.endswith(".tables"):
            importlib.import_module(module.name)
    with each_service.db.read() as session:
        assert compare_metadata(MigrationContext.configure(session.connection()), SQLModel.metadata) == []


def test_a_database_from_a_newer_release_is_refused(each_service):
    with each_service.db.write() as session:
        session.exec(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(InputError, match="newer Leadline"):
        open_service()


def test_a_unit_is_claimed_once_however_often_it_is_delivered(each_service):
    queue_up(each_service, "job", 1)
    (unit,) = send(each_service)
    with ThreadPoolExecutor(6) as pool:
        claims = list(pool.map(lambda _: claim(each_service, unit), range(6)))
    assert sum(claimed is not None for claimed in claims) == 1


def test_a_worker_that_was_replaced_can_no_longer_write(each_service):
    queue_up(each_service, "job", 1)
    (unit,) = send(each_service)
    *_, old = claim(each_service, unit)
    set_state(each_service, unit, "sent")
    *_, new = claim(each_service, unit)
    each_service.db.persist(new.renew)
    with pytest.raises(leases.LeaseLostError):
        each_service.db.persist(old.renew)


def test_an_endpoints_cap_holds_over_jobs_and_racing_dispatchers(each_service):
    queue_up(each_service, "a", 10, cap=8)
    queue_up(each_service, "b", 10, cap=3)
    queue_up(each_service, "c", 10, cap=1, lane="other")
    with ThreadPoolExecutor(4) as pool:
        sent = [unit for units in pool.map(lambda _: send(each_service), range(4)) for unit in units]
    assert Counter(unit.lane for unit in sent) == {"llm": 3, "other": 1}


def test_a_short_job_passes_a_long_one(each_service):
    queue_up(each_service, "nightly", 100, cap=1)
    (running,) = send(each_service)
    queue_up(each_service, "ci", 3, cap=1)
    order = []
    for _ in range(4):
        set_state(each_service, running, "done")
        (running,) = send(each_service)
        order.append(running.job_id)
    assert order == ["ci", "ci", "ci", "nightly"]


def test_any_text_survives_the_store(each_service):
    value = {"text": "nul \0, emoji 🙂, lone \ud800"}
    with each_service.db.write() as session:
        [blob_id] = packed = blobs.pack([json.dumps(value).encode()])
        blobs.put_packed(session, packed, "job")
        assert blobs.get_json(session, blob_id) == value
    cache = blobs.Cache(each_service.db)
    cache.put_many({str(n): b"\0" for n in range(1200)})
    cache.put_many({"0": b"later"})
    assert cache.get_many([*map(str, range(1200)), "absent"]) == {str(n): b"\0" for n in range(1200)}


def test_a_message_is_taken_once_and_falls_due_again_after_a_failure(each_service):
    def take():
        return each_service.db.persist(lambda session: outbox.claim(session, "test", 10))

    each_service.db.persist(lambda session: outbox.add(session, "test", "job", {}))
    (message,) = take()
    assert not take()
    with each_service.db.write() as session:
        outbox.settle(session, [message], [outbox.Outcome("busy", retry_after=90)])
        row = session.get(Outbox, message.id)
    assert (row.state, row.error) == ("pending", "busy")
    assert row.due_at > now() + timedelta(seconds=60)


@pytest.mark.parametrize("inside_a_statement", [False, True])
def test_a_writer_that_stalls_loses_its_locks_and_its_changes(postgres, inside_a_statement):
    db = open_service(Settings(database_url=postgres.new_database())).db
    db._idle_seconds = 0.2
    has_lock, is_passed = threading.Event(), threading.Event()

    def stall():
        with db.write() as session:
            lock(session, "dispatch")
            outbox.add(session, "test", "stalled", {})
            session.flush()
            raw = session.connection().connection.driver_connection
            # In a pipeline, as for a batch of rows, the server waits for the client and is not idle.
            with suppress(psycopg.Error), raw.pipeline() if inside_a_statement else nullcontext():
                raw.execute("SELECT 1").fetchall() if inside_a_statement else None
                has_lock.set()
                is_passed.wait(120)

    with ThreadPoolExecutor(1) as pool:
        stalled = pool.submit(stall)
        wait_for(lambda: has_lock.is_set() or stalled.done())
        db.persist(lambda session: lock(session, "dispatch"))
        is_passed.set()
    assert isinstance(stalled.exception(), UNREACHABLE)
    assert db.look(lambda session: session.exec(select(Outbox)).all()) == []
    db.engine.dispose()
