"""The FastAPI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI
from fastapi.concurrency import run_in_threadpool

from api import problems, web
from api.routes import alerts, baselines, health, jobs, keys, monitors, reviews, schedules, uploads, webhooks
from leadline import __version__
from workers.driver import Driver

_RESOURCES = (health, jobs, uploads, baselines, schedules, monitors, reviews, alerts, webhooks, keys)


def create_app(driver: Driver) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        driver.start()
        yield
        await run_in_threadpool(driver.stop)

    # The interactive docs would load scripts from another host. /openapi.json is served.
    app = FastAPI(title="Leadline", version=__version__, lifespan=lifespan, docs_url=None, redoc_url=None)
    app.state.driver = driver
    problems.install(app)
    for resource in _RESOURCES:
        app.include_router(resource.router, responses=problems.RESPONSES)
    web.install(app)
    return app
