"""In real Chromium, against a real `leadline serve`."""

import threading

import httpx
import yaml
from playwright.sync_api import expect

from tests.api.web.browsing import assert_sound, sign_in
from tests.api.web.visiting import MARKUP, answer, combined_job, domain_files
from tests.driving import AUTH, command, ruler_job


def test_watch_a_posted_job_finish_and_drill_down_to_its_samples(page, service, processes, model, tmp_path):
    url = processes.serve().url
    with httpx.Client(base_url=url, headers=AUTH, timeout=120) as api:
        uploads = {
            name: api.post("/v1/uploads", files={"file": (f"{name}.jsonl", text)}).json()["id"]
            for name, text in domain_files(invented=True).items()
        }
        shown = threading.Event()
        model.blind = lambda length, depth: shown.wait(120)
        job_id = api.post("/v1/jobs", json=combined_job(model, uploads)).json()["id"]
    sign_in(page, f"{url}/jobs/{job_id}")
    expect(page.locator("#progress")).to_contain_text("3 of 3")
    shown.set()
    expect(page.locator(".conclusion h2")).to_contain_text("Fix")
    expect(page.locator("h1")).to_have_text(MARKUP)
    assert_sound(page)

    page.locator(".map a").first.click()
    page.locator("tbody a").first.click()
    expect(page.locator(".prompt mark")).to_contain_text(page.locator(".references li").inner_text())
    assert_sound(page)
    page.get_by_role("link", name=MARKUP).click()
    page.locator(".checks").get_by_role("link", name="Citation miss rate").click()
    page.locator("tbody a").first.click()
    expect(page.locator(".versus mark")).to_have_text(["90", "30"])
    expect(page.locator(".context p")).to_contain_text(MARKUP)
    assert_sound(page)

    page.get_by_role("link", name=MARKUP).click()
    page.get_by_text("Report", exact=True).click()
    with page.expect_download() as download:
        page.get_by_role("link", name="One HTML file").click()
    download.value.save_as(report := tmp_path / "report.html")
    page.get_by_role("button", name="Run again").click()
    page.wait_for_url(lambda address: job_id not in address)
    page.goto(report.as_uri())
    expect(page.locator(".verdict")).to_have_css("display", "grid")
    assert_sound(page)

    (job := tmp_path / "job.yaml").write_text(yaml.safe_dump(ruler_job(model, samples=1)))
    assert command("submit", job, "--url", url, "--wait", "--report", report).out.endswith(f"Report: {report}\n")
    assert job_id not in report.read_text(encoding="utf-8")


def test_open_an_alert_mute_it_and_be_told_when_the_service_goes(page, service, processes):
    server = processes.serve()
    with httpx.Client(base_url=server.url, headers=AUTH, timeout=120) as api:
        monitor = api.post("/v1/monitors", json={"name": MARKUP, "sample_rate": 0}).headers["location"]
        api.post(f"{monitor}/answers", json=[answer(n, invented=n % 2) for n in range(40)])
        api.post(f"{monitor}/evaluate")
        alert = api.get("/v1/alerts", params={"severity": "critical"}).json()["items"][0]
    sign_in(page, f"{server.url}/alerts/{alert['id']}")
    expect(page.locator(".conclusion")).to_contain_text(alert["finding"]["message"])
    page.get_by_role("button", name="Mute this rule").click()
    expect(page.locator(".facts")).to_contain_text("Muted until")
    assert_sound(page)
    page.get_by_role("link", name="Can I send it back?").first.click()
    expect(page.locator(".versus mark")).to_have_text(["90", "30"])
    page.get_by_role("link", name=MARKUP).click()
    misses = page.locator(".tiles .card", has=page.get_by_role("link", name="citation miss rate"))
    expect(misses.locator("text.threshold")).to_contain_text("2.00%")
    assert_sound(page)

    page.clock.install()
    page.reload()
    server.kill()
    server.wait()
    page.clock.fast_forward("01:00")
    expect(page.locator("#offline")).to_be_visible()


def test_a_monitor_an_alert_and_a_schedule_stay_fresh_while_they_are_open(page, service, processes, model):
    server = processes.serve()
    api = httpx.Client(base_url=server.url, headers=AUTH, timeout=120)
    monitor = api.post("/v1/monitors", json={"name": "bot", "sample_rate": 0}).headers["location"]

    def expect_soon(selector, text):
        page.clock.fast_forward("00:20")
        expect(page.locator(selector).first).to_contain_text(text)

    page.clock.install()
    sign_in(page, server.url + monitor.removeprefix("/v1"))
    api.post(f"{monitor}/answers", json=[answer(n, invented=True) for n in range(20)])
    api.patch(monitor, json={"name": "renamed", "daily_budget": 777})
    expect_soon(".facts", "Critical")
    for part, text in {"h1": "renamed", "td.why": "90 days", "details.card": "777"}.items():
        expect(page.locator(part).first).to_contain_text(text)

    page.get_by_role("link", name="Citation miss rate").first.click()
    expect(page.locator(".conclusion h2")).to_contain_text("Critical")
    api.patch(monitor, json={"rules": {"citation_miss_rate": "off"}})
    expect_soon(".conclusion h2", "Closed")

    schedule = api.post("/v1/schedules", json={"name": "nightly", "cron": "@monthly", "job": ruler_job(model)})
    page.goto(server.url + schedule.headers["location"].removeprefix("/v1"))
    api.post(f"{schedule.headers['location']}/pause")
    expect_soon(".actions", "Resume")
    api.close()
