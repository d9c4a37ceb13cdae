"""What the pages say, and where they lead."""

import re

from tests.api.web.visiting import GOLD, MARKUP, Visitor, answer, local_job
from tests.driving import AUTH, RECORDED, finish, make_job, ruler_job, run_job
from tests.standins.benchmark_files import reader, v2_row, write


def signed_in(service):
    visitor = Visitor(service)
    visitor.sign_in()
    return visitor


def crawl(visitor, start):
    """Every page that can be reached. Each must open, with no markup from the data and nothing the policy forbids."""
    pages, waiting = {}, [start]
    while waiting:
        if (path := waiting.pop()) not in pages:
            page = pages[path] = visitor.read(path)
            assert not page.select("img, body script, style, [style], [onerror]"), path
            assert not re.search(r"\bNone\b(?!</b>| yet)|\bnan\b", str(page.main)), path
            assert not re.search(r"`|\{'|\b1 (minutes|times)", page.main.text), path
            links = (link["href"].partition("#")[0] for link in page.select("main a[href^='/']"))
            # The filters of a list combine without end.
            waiting += [link for link in links if "/report." not in link and ("?" not in path or "?" not in link)]
    return pages


def test_every_figure_leads_to_as_many_samples_as_it_counts(each_service, model, tmp_path):
    model.blind = lambda length, depth: depth > 0.5
    job, visitor = run_job(each_service, local_job(model, tmp_path)), signed_in(each_service)
    pages = crawl(visitor, f"/jobs/{job.id}")
    page = pages[f"/jobs/{job.id}"]
    assert (page.h1.text, page.select_one(".conclusion h2").text.split()[0]) == (MARKUP, "Fix")
    assert len(page.select(".checks .gauge")) == sum(check.value is not None for check in job.checks)
    cells = page.select(".heat a")
    assert len(cells) > 10
    for cell in cells:
        assert pages[cell["href"]].h1.text.split()[0] == re.search(r"n=(\d+)", cell.text)[1], cell["href"]

    misses = pages[f"/jobs/{job.id}/samples?metric=citation_miss_rate"]
    assert [cell.text.strip() for cell in misses.select("td.num")] == ["1 of 1", "0 of 1", "0 of 1"]
    sample = pages[misses.select_one("th a")["href"]]
    assert [mark.text for mark in sample.select(".versus mark")] == ["90", "30"]
    assert "".join(mark.text for mark in sample.select(".context mark.gold")) == GOLD


def test_a_sweep_and_a_suite_lead_to_their_samples(each_service, model, tmp_path):
    model.reply = reader
    sweep = {
        "lengths": [512],
        "depths": [0, 100],
        "distractors": [0],
        "questions": 2,
        "chunk_size": 200,
        "max_tokens": 32,
    }
    suite = {"name": "longbench_v2", "data": str(write(tmp_path / "v2.json", [v2_row(0), v2_row(1)])), "min_score": 0.9}
    data = {"model": {"url": model.url}, "context_length": 512, "rag": RECORDED | {"sweep": sweep}, "suites": [suite]}
    job, visitor = run_job(each_service, data), signed_in(each_service)
    page = visitor.read(f"/jobs/{job.id}")
    assert "≥ 512" in page.select_one(".checks").text and len(page.select(".axis")) == 2
    cell = visitor.read(page.select_one("a[href$='depth=100']")["href"])
    trial = visitor.read(cell.select_one("th a")["href"])
    assert cell.h1.text == "2 samples" and "512, 100% deep" in trial.text and "Gold passage" in trial.text
    for link in ("group=difficulty:hard", "problem=off_format"):
        (row,) = visitor.read(page.select_one(f"a[href$='{link}']")["href"]).select("th a")
        assert visitor.read(row["href"]).select_one(".text.large").text == "I cannot tell."
    assert "Failing suite samples" in visitor.read(f"/jobs/{job.id}/report.html").text


def test_a_long_prompt_shows_its_evidence_and_not_its_haystack(service, model):
    job = run_job(service, ruler_job(model, tasks=["niah_single_1"], lengths=["32K"], samples=1))
    visitor, key = signed_in(service), "ruler:niah_single_1:32768:0"
    expected = visitor.read(f"/jobs/{job.id}/samples/{key}").select_one(".references li").text
    short, whole = (visitor.read(f"/jobs/{job.id}/evidence/{key}{query}") for query in ("", "?whole=true"))
    assert expected in short.select_one(".prompt mark").text
    assert len(short.text) < 3000 and len(whole.text) > 100_000


def test_what_was_not_scored_is_shown_as_such_and_leads_to_its_samples(service, model):
    job = make_job(service, ruler_job(model, tasks=["niah_single_1"]))
    model.fail_with = 400
    job, visitor = finish(service, job.id), signed_in(service)
    pages = crawl(visitor, f"/jobs/{job.id}")
    page = pages[f"/jobs/{job.id}"]
    assert "Inconclusive" in page.select_one(".conclusion h2").text and "not known" in page.select_one(".axis").text
    assert not page.select(".dot, .heat b")
    assert pages[page.select_one(".findings a")["href"]].h1.text == "2 samples"


def test_replies_that_were_scored_despite_a_problem_can_be_found(each_service, model):
    job = make_job(each_service, ruler_job(model, tasks=["niah_single_1"]))
    model.reply = lambda text: " "
    job, visitor = finish(each_service, job.id), signed_in(each_service)
    assert visitor.read(f"/jobs/{job.id}/samples?problem=empty_reply").h1.text == "2 samples"
    assert visitor.read(f"/jobs/{job.id}/samples?problem=cut_off").h1.text == "0 samples"


def test_monitors_alerts_and_schedules(each_service, model):
    visitor = signed_in(each_service)
    spec = {"name": MARKUP, "sample_rate": 0, "webhooks": [{"url": model.origin}]}
    monitor = visitor.post("/v1/monitors", json=spec, headers=AUTH).headers["location"].removeprefix("/v1")
    assert "No answers yet" in visitor.read(monitor).text
    visitor.post(f"/v1{monitor}/answers", json=[answer(n, invented=n % 2) for n in range(16)], headers=AUTH)
    visitor.post(f"/v1{monitor}/evaluate", headers=AUTH)
    spec = {"name": MARKUP.replace("/", ""), "cron": "0 3 * * *", "job": ruler_job(model)}
    schedule = visitor.post("/v1/schedules", json=spec, headers=AUTH).headers["location"].removeprefix("/v1")

    pages = crawl(visitor, "/alerts") | crawl(visitor, "/schedules")
    assert pages[monitor].select_one(".rate b").text == "50.00%"
    assert "alert.firing" in pages[monitor].select_one(".sent").text
    assert "03:00 UTC" in pages["/schedules"].text
    assert "Muted" in visitor.submit(monitor, f"{monitor}/mute", minutes="60").text
    assert "Muted" not in visitor.submit(monitor, f"{monitor}/mute", minutes="0").text
    assert "Paused" in visitor.submit(schedule, f"{schedule}/pause").text
    assert "by hand" in visitor.submit(schedule, f"{schedule}/run").text


def test_empty_lists_and_bad_addresses_say_what_to_do(each_service, model):
    visitor = signed_in(each_service)
    for path in ("/jobs", "/jobs?name=&status=", "/compare", "/monitors", "/alerts", "/schedules"):
        assert visitor.read(path).select_one(".empty p").text
    job = f"/jobs/{make_job(each_service, ruler_job(model)).id}"
    statuses = {
        404: ["/jobs/none", f"{job}/samples/none", "/monitors/x", "/alerts/x", "/compare?a=x&b=y"],
        422: ["/jobs?offset=-1", "/jobs?verdict=x", f"{job}/samples?decile=10", f"{job}/report.pdf"],
        200: [f"{job}/samples?metric=%22", f"{job}/samples?metric=mrr&stratum=%22:", f"{job}/samples?offset=999"],
    }
    for status, paths in statuses.items():
        for path in paths:
            reply = visitor.get(path)
            assert (reply.status_code, reply.headers["content-type"]) == (status, "text/html; charset=utf-8"), path
            assert reply.headers["content-security-policy"].startswith("default-src 'none'")


def test_a_job_whose_every_request_failed_has_a_page_with_no_length_ruled_out(service, model):
    gate = dict.fromkeys(("ruler_floor", "ruler_headroom", "depth_gap"), "off")
    job, visitor = make_job(service, ruler_job(model) | {"gate": gate}), Visitor(service)
    model.fail_with = 400
    finish(service, job.id)
    visitor.sign_in()
    text = visitor.read(f"/jobs/{job.id}").main.get_text(" ")
    assert all(words in text for words in ("Inconclusive", "2K was not measured", "only 0 of 8 samples"))


def test_signing_in_leads_to_the_whole_address_and_a_list_has_an_end(service):
    visitor = Visitor(service)
    assert (
        visitor.read("/compare?job=A&job=B&job=C").select_one("[name=target]")["value"] == "/compare?job=A&job=B&job=C"
    )
    visitor.sign_in()
    for path in ("/jobs", "/monitors", "/alerts", "/schedules"):
        assert "past the end" in visitor.read(f"{path}?offset=50").select_one(".empty").text


def test_a_variant_is_found_by_its_name_and_a_cancelled_one_names_its_job(service, model):
    job = make_job(
        service, ruler_job(model) | {"name": "nightly", "variants": {"small": {}, "tiny": {"context_length": "2K"}}}
    )
    visitor = signed_in(service)
    visitor.press(f"/jobs/{job.id}", "Cancel")
    assert [row["id"] for row in visitor.read("/jobs?name=nightly").select("tr[id]")] == [job.id]
    (found,) = visitor.read("/jobs?name=small").select("tr[id]")
    assert visitor.read(f"/jobs/{found['id']}").select_one(".conclusion code").text == f"leadline resume {job.id}"
