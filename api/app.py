"""The FastAPI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from anyio.to_thread import current_default_thread_limiter
from fastapi import FastAPI
from fastapi.concurrency import run_in_threadpool

from api import problems
from api.access import SharedReads
from api.admission import Admission
from api.routes import alerts, inputs, jobs, labels, monitors, operations, schedules, webhooks
from api.web import pages
from api.web.serving import error_page
from leadline import __version__
from leadline.engine.driver import Driver
from leadline.engine.loops import start_planning

_RESOURCES = (jobs, inputs, schedules, monitors, labels, alerts, webhooks, operations)
_QUICK_THREADS = 40


def create_app(driver: Driver) -> FastAPI:
    settings = driver.service.settings

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        current_default_thread_limiter().total_tokens = settings.preflights + _QUICK_THREADS
        driver.start()
        if settings.broker_url:
            start_planning(driver)
        yield
        await run_in_threadpool(driver.stop)

    # The interactive docs would load scripts from another host. /openapi.json is served.
    app = FastAPI(title="Leadline", version=__version__, lifespan=lifespan, docs_url=None, redoc_url=None)
    app.state.driver, app.state.reads, app.state.error_page = driver, SharedReads(), error_page
    app.add_middleware(Admission, limits=settings)
    problems.install(app)
    for resource in _RESOURCES:
        app.include_router(resource.router, responses=problems.RESPONSES)
    for router in pages.ROUTERS:
        app.include_router(router)
    return app
