"""In real Chromium: double clicks, stale tabs, wrong addresses and a model that fails."""

import httpx
from playwright.sync_api import expect

from tests.api.web.browsing import assert_sound, sign_in
from tests.api.web.test_pages import signed_in
from tests.driving import AUTH, KEY, RECORDED, look, ruler_job, run_job
from tests.servers import wait_for


def post(url, job):
    return httpx.post(f"{url}/v1/jobs", json=job, headers=AUTH, timeout=120).json()["id"]


def send_twice(page, label):
    """As two clicks do that both reach the server. Where each of them leads."""
    return page.get_by_role("button", name=label).evaluate(
        """({form}) => Promise.all([1, 2].map(async () => {
            const reply = await fetch(form.action, {method: "POST", body: new URLSearchParams(new FormData(form))});
            return [reply.status, reply.url];
        }))"""
    )


def test_forms_may_be_repeated_and_every_error_leads_back(page, service, url, model):
    model.blind = lambda length, depth: True
    here = f"{url}/jobs/{post(url, ruler_job(model, tasks=['niah_single_1'], samples=1))}"
    sign_in(page, here)
    expect(page.locator(".conclusion .large")).to_contain_text("the use of long contexts")
    first, second = send_twice(page, "Run again")
    assert first == second and first[1] != here
    page.reload()
    page.get_by_role("button", name="Run again").dblclick()
    page.wait_for_url(lambda address: address != here)
    assert httpx.get(f"{url}/v1/jobs", headers=AUTH).json()["total"] == 3

    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(here)
    page.get_by_text("Report", exact=True).click()
    menu = page.locator(".menu div").bounding_box()
    assert menu["x"] >= 0 and menu["x"] + menu["width"] <= 360
    page.keyboard.press("Escape")
    expect(page.locator(".menu div")).to_be_hidden()
    expect(page.locator(".menu summary")).to_be_focused()
    (cell := page.locator(".heat a.heat-0").first).focus()
    expect(cell).to_have_css("outline-color", page.locator("body").evaluate("body => getComputedStyle(body).color"))
    assert "rgb(255, 255, 255)" in cell.evaluate("cell => getComputedStyle(cell).boxShadow")

    page.context.clear_cookies()
    page.get_by_role("button", name="Run again").click()
    expect(page.get_by_role("alert")).to_contain_text("nothing was changed")
    page.get_by_label("API key").fill(KEY)
    page.keyboard.press("Enter")
    page.wait_for_url(here)
    page.locator(".actions [name=token]").evaluate("field => field.value = 'of an earlier session'")
    page.get_by_role("button", name="Run again").click()
    expect(page.locator("h1")).to_have_text("That was not done")
    page.get_by_role("link", name="Go back").click()
    page.wait_for_url(here)
    for path, status in ((f"/{'nothing' * 30}", 404), (f"/jobs/{'x' * 80}", 404), ("/sign-out", 405)):
        assert page.goto(url + path).status == status
        expect(page.get_by_role("link", name="Go to the jobs")).to_be_visible()
        assert_sound(page)


def test_a_failing_model_is_told_of_while_the_job_runs_and_after(page, service, url, model):
    def fail_after_one(length, depth):
        model.fail_with = 500

    model.blind = fail_after_one
    job = ruler_job(model, tasks=["niah_single_1"], samples=4)
    job_id = post(url, job | {"model": job["model"] | {"concurrency": 1}})
    sign_in(page, f"{url}/jobs/{job_id}")
    page.locator("details summary").first.click()
    expect(page.locator("#progress")).to_contain_text("Waiting for the model, which is failing")
    expect(page.locator("#progress")).to_contain_text("500")
    expect(page.locator("details[open]")).to_have_count(0)
    model.fail_with = 401
    expect(page.locator(".conclusion h2")).to_contain_text("Inconclusive")
    expect(page).to_have_title("Inconclusive: job · Leadline")
    expect(page.locator(".advice")).to_contain_text(f"leadline retry {job_id}")
    page.get_by_role("link", name="Samples", exact=True).click()
    page.get_by_role("link", name="Not measured").click()
    expect(page.locator("h1")).to_have_text("3 samples")
    expect(page.locator("tbody tr").last).to_contain_text("401")

    model.blind = model.fail_with = None
    page.goto(f"{url}/jobs/{job_id}")
    assert send_twice(page, "Retry") == [[200, page.url]] * 2
    assert not wait_for(lambda: not (job := look(service, job_id)).is_open and job).problems


def test_a_refresh_keeps_what_was_typed_and_ticked(page, service, url):
    first = run_job(service, {"rag": RECORDED})
    page.clock.install()
    sign_in(page, f"{url}/jobs")
    page.get_by_label("Name or id").fill("half a thought")
    page.get_by_label(first.id).check()
    run_job(service, {"rag": RECORDED})
    page.clock.fast_forward("00:20")
    expect(page.locator("tr[id]")).to_have_count(2)
    expect(page.get_by_label(first.id)).to_be_checked()
    expect(page.get_by_label(first.id)).to_be_focused()
    expect(page.get_by_label("Name or id")).to_have_value("half a thought")


def test_a_spent_budget_the_name_filter_and_the_time_taken(service, model):
    job = run_job(service, ruler_job(model, tasks=["vt"]) | {"name": "tight budget", "budget": {"tokens": 2500}})
    visitor, here = signed_in(service), f"/jobs/{job.id}"
    page = visitor.read(here)
    assert "The budget is spent" in page.text and not page.select("[action$=retry]")
    assert "has spent its budget" in visitor.submit(here, f"{here}/retry").text
    assert visitor.submit(here, f"{here}/cancel").url.path == here
    for text, count in (("  tight ", 1), (job.id, 1), (job.id[-8:], 1), ("job", 0), (" ", 1)):
        assert len(visitor.read(f"/jobs?name={text}").select("tr[id]")) == count, text
    assert visitor.read("/jobs").select_one("td.num").text == page.find(string="Took").find_next("dd").text


def test_a_depth_cell_of_100_explains_its_failing_samples(service, model):
    model.blind = lambda length, depth: depth > 0.5
    job, visitor = run_job(service, ruler_job(model, tasks=["niah_multivalue"], samples=3)), signed_in(service)
    cell = next(cell for cell in visitor.read(f"/jobs/{job.id}").select(".map a") if cell.text.startswith("100"))
    listed = visitor.read(cell["href"])
    assert {score.text for score in listed.select("td.num b")} == {"100.0"}
    assert listed.select("td .badge.fail") and "missed elsewhere" in listed.main.text
