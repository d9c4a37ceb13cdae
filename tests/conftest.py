import gc
import logging
import os
import shutil
import signal

import pytest

import leadline  # noqa: F401 - it sets the environment that torch reads on import

pytest_plugins = ["tests.sharing"]
# With torch and every test in memory, collecting at Python's usual pace takes a sixth of the run.
gc.set_threshold(50_000)
# A shell makes its background jobs ignore Ctrl-C. The tests that send it, and their child processes, would then hang.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Each of these starts a server, a process or a browser, downloads data, or opens a database to run whole jobs in.
_SLOW_FIXTURES = {"service", "each_service", "postgres", "redis", "processes", "llm", "page", "upgraded", "wheel"}
# These load the local judge's models, which takes a process twenty seconds, so one process runs them all.
_JUDGED = (
    "tests/test_guides.py::test_i_have_an_app",
    "tests/rag_eval/judges/",
    "tests/leadline/judges/test_jobs.py",
    "tests/leadline/judges/test_one_path.py",
)
_LONGEST = (*_JUDGED, "tests/faults/", "tests/test_compose.py", "tests/workers/", "tests/api/")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the tests that are slow by their fixtures. Any other that loads a model or takes seconds marks itself."""
    for item in items:
        if _SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)
        # Any other file is a group of its own, as its tests may share servers.
        is_judged = item.nodeid.startswith(_JUDGED) and item.get_closest_marker("slow")
        item.add_marker(pytest.mark.xdist_group("judged" if is_judged else item.nodeid.partition("::")[0]))
    # The longest files start first, so that no process is left to run one alone at the end.
    slow = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: ([not item.nodeid.startswith(start) for start in _LONGEST], item.path not in slow))


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path):
    """No test sees the developer's settings, or leaves a handler behind."""
    for name in list(os.environ):
        if name.startswith(("LEADLINE_", "LANGFUSE_", "OTEL_")) and name != "LEADLINE_TEST_DATA":
            monkeypatch.delenv(name)
    monkeypatch.setenv("LEADLINE_HOME", str(tmp_path / ".leadline"))
    monkeypatch.setattr(logging.root, "handlers", list(logging.root.handlers))
    on_terminate = signal.getsignal(signal.SIGTERM)
    yield
    signal.signal(signal.SIGTERM, on_terminate)


@pytest.fixture(scope="session")
def postgres():
    from tests.servers import Postgres

    server = Postgres()
    server.start()
    yield server
    server.remove()


@pytest.fixture
def redis():
    from tests.servers import Redis

    server = Redis()
    server.start()
    yield server
    server.stop()


@pytest.fixture(scope="session")
def _migrated_home(tmp_path_factory):
    """Copying this is far quicker than migrating."""
    from leadline.config.settings import Settings
    from leadline.service import open_service

    home = tmp_path_factory.mktemp("migrated")
    open_service(Settings(home=home, database_url=None)).db.engine.dispose()
    return home


@pytest.fixture(scope="session")
def _migrated_database(postgres, _migrated_home):
    """The same for PostgreSQL, which copies it as a template."""
    from leadline.config.settings import Settings
    from leadline.service import open_service

    url = postgres.new_database()
    open_service(Settings(home=_migrated_home, database_url=url)).db.engine.dispose()
    return url


@pytest.fixture
def service(monkeypatch, tmp_path, _migrated_home):
    """On SQLite. Its settings are in the environment too, so commands and child processes share its store."""
    from leadline.service import open_service
    from tests.driving import KEY

    monkeypatch.setenv("LEADLINE_API_KEY", KEY)
    monkeypatch.setenv("LEADLINE_OUTBOUND_HOSTS", "127.0.0.1")
    monkeypatch.setenv("LEADLINE_ENDPOINTS", str(tmp_path / "endpoints.yaml"))
    if not (tmp_path / ".leadline").exists():
        shutil.copytree(_migrated_home, tmp_path / ".leadline")
    opened = open_service()
    yield opened
    opened.db.engine.dispose()


@pytest.fixture(params=["sqlite", "postgres"])
def each_service(request, monkeypatch):
    """The same, once on each database."""
    if request.param == "postgres":
        migrated = request.getfixturevalue("_migrated_database")
        monkeypatch.setenv("LEADLINE_DATABASE_URL", request.getfixturevalue("postgres").new_database(migrated))
    return request.getfixturevalue("service")


@pytest.fixture
def model():
    from tests.standins.model_server import ModelServer

    with ModelServer() as server:
        yield server


@pytest.fixture
def http(service):
    """A client of the API, with an admin key, and an embedded driver behind it."""
    from fastapi.testclient import TestClient

    from api.app import create_app
    from tests.driving import AUTH
    from workers.drivers import StandaloneDriver

    with TestClient(create_app(StandaloneDriver(service)), headers=AUTH) as client:
        yield client


@pytest.fixture
def processes(tmp_path):
    from tests.forking import Forks

    with Forks(tmp_path) as started:
        yield started
