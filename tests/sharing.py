"""Work that would come out the same in every test is done once in each test process.

The real code still does the work the first time. A running service keeps these results in the same way.
"""

import gc
from functools import cache

import pytest


@pytest.hookimpl(trylast=True)
def pytest_runtest_logfinish():
    """Hide what outlives a test from the collector, which takes a second to walk torch and every test each time."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def _migrated_tables():
    """The SQL that makes what the migrations make in an empty SQLite database. The first to migrate one fills it."""
    return []


@pytest.fixture(autouse=True)
def _empty_databases_migrated_once(_migrated_tables):
    """Each call of `evaluate` migrates a new database. A database that already has tables is migrated as usual."""
    from sqlalchemy import inspect

    from leadline.store import schema

    upgrade = schema.upgrade

    def replaying(connection, revision="head"):
        if connection.dialect.name != "sqlite" or revision != "head" or inspect(connection).get_table_names():
            upgrade(connection, revision)
        elif _migrated_tables:
            for statement in _migrated_tables:
                connection.exec_driver_sql(statement)
        else:
            upgrade(connection)
            _begin, *statements, _commit = connection.connection.driver_connection.iterdump()
            _migrated_tables.extend(statements)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(schema, "upgrade", replaying)
        yield


class _Statements(dict):
    """SQLAlchemy's compiled statements, by the kind of database. Its own key starts with one engine's dialect."""

    def get(self, key):
        return super().get((key[0].name, *key[1:]))

    def __setitem__(self, key, compiled):
        super().__setitem__((key[0].name, *key[1:]), compiled)


@pytest.fixture(scope="session", autouse=True)
def _statements_compiled_once():
    """Each test has an engine of its own, which would compile every statement again."""
    from sqlalchemy import Engine, event

    compiled = _Statements()
    event.listen(Engine, "engine_connect", lambda connection: connection.execution_options(compiled_cache=compiled))


@pytest.fixture(scope="session", autouse=True)
def _routes_built_once():
    """Each test has an app of its own, and a route finds its app in the request, so apps can share their routes."""
    from fastapi import FastAPI

    include, built = FastAPI.include_router, {}

    def sharing(app, router, **options):
        if (key := (id(router), repr(options))) in built:
            app.router.routes += built[key][1]
            return
        first = len(app.router.routes)
        include(app, router, **options)
        # The router is kept, so that no other can get its id.
        built[key] = router, app.router.routes[first:]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(FastAPI, "include_router", sharing)
        yield


@pytest.fixture(scope="session", autouse=True)
def _pairs_read_once():
    """Many tests put the same texts before the entailment model, whose score depends on nothing else."""
    from rag_eval.judges.local.entailment import _Model

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_Model, "__call__", cache(_Model.__call__))
        yield


@pytest.fixture(scope="session", autouse=True)
def _planted_answers_judged_once():
    """Most judged jobs here plant the same answers, and each has a database of its own in which to cache verdicts."""
    from rag_eval.judges.local import LocalJudge

    support, known = LocalJudge.support, {}

    def remembering(judge, exchange, *rest):
        if exchange.answer.id != "planted":
            return support(judge, exchange, *rest)
        if (key := (*judge.identity.values(), exchange.answer.model_dump_json())) not in known:
            known[key] = support(judge, exchange, *rest)
        return known[key].model_copy(deep=True)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(LocalJudge, "support", remembering)
        yield
