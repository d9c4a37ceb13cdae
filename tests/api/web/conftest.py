import threading

import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

from api.app import create_app
from tests.servers import free_port, need, wait_for
from workers.drivers import StandaloneDriver

_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
_TIMEOUT_MS = 120_000


@pytest.fixture(scope="module")
def _browser():
    """It lasts for one file, since Playwright keeps an event loop running that other tests would trip over."""
    program = need("chromium")
    expect.set_options(timeout=_TIMEOUT_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=[*_OFFLINE, "--disable-gpu"])
        yield browser
        browser.close()


@pytest.fixture
def page(_browser):
    """It has cookies of its own. Any dialog, script error or breach of the content security policy fails the test."""
    page, faults = _browser.new_page(viewport={"width": 390, "height": 800}), []
    page.set_default_timeout(_TIMEOUT_MS)
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    yield page
    page.close()
    assert not faults


@pytest.fixture
def url(service):
    """The address of the service, run in this process, which saves its start-up time."""
    port = free_port()
    server = uvicorn.Server(uvicorn.Config(create_app(StandaloneDriver(service)), port=port, log_config=None))
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    wait_for(lambda: server.started, what="the API")
    yield f"http://127.0.0.1:{port}"
    server.should_exit = True
    thread.join()
