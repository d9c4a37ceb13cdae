"""Two jobs side by side, and several by quality and price."""

import json

from playwright.sync_api import expect

from leadline.pruning.jobs import delete_job
from leadline.results.scores import Scores
from tests.api.web.browsing import assert_sound, sign_in
from tests.api.web.test_pages import crawl, signed_in
from tests.api.web.visiting import MARKUP, answer, local_job
from tests.driving import run_job
from tests.standins.credulous import job_of, row, use_credulous_judge


def recorded(folder, rows, asked=None, **job):
    """Of 30 days as the gold answer. `asked` has any questions that the rows leave unanswered."""
    questions = [{"id": row["id"], "question": row["question"], "answer": "30 days"} for row in asked or rows]
    for name, lines in (("dataset", questions), ("answers", rows)):
        (folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, lines)))
    files = {name: str(folder / f"{name}.jsonl") for name in ("dataset", "answers")}
    return {"rag": files | {"metrics": ["citations"]}} | job


def tabs(page):
    return [" ".join(tab.text.split()) for tab in page.select(".tabs a")]


def test_invented_quotes_are_worse_and_a_lost_answer_is_listed(each_service, tmp_path):
    good, bad = ([answer(n, invented=invented) for n in range(25)] for invented in (False, True))
    bad[0]["answer"] = "Never."
    before = run_job(each_service, recorded(tmp_path, good))
    # Renumbered, which must not keep the two answers from being found.
    bad = [row | {"id": f"new{row['id']}"} for row in bad]
    after = run_job(each_service, recorded(tmp_path, bad[:-1], bad, baseline=before.id))
    visitor = signed_in(each_service)
    for path in (f"/compare?a={before.id}&b={after.id}", f"/jobs/{after.id}/changes?offset=0"):
        page = visitor.read(path)
        assert tabs(page) == ["Got worse 24 questions", "Now fail to run 1 question"]
        worst, *others = page.select(".change")
        assert [reply.text for reply in worst.select(".reply > p.text")] == ["Within 30 days.", "Never."]
        assert {"Citation miss rate 0.00 → 1.00", "Correctness 1.00 → 0.00"} <= {b.text for b in worst.select(".badge")}
        assert len(others) == 19 and len(visitor.read(f"{path}&show=worse&offset=20").select(".change")) == 4
        assert "No answer" in visitor.read(f"{path}&show=lost").select_one(".reply .notice").text
    swapped = visitor.read(f"/compare?a={after.id}&b={before.id}")
    assert tabs(swapped) == ["Got better 24 questions"]
    assert "The candidate is the older job" in swapped.text and "later" not in swapped.text


def test_ruler_samples_have_both_replies_and_the_report_needs_no_tokenizer(service, model, tmp_path):
    data = local_job(model, tmp_path, invented=False)
    before = run_job(service, data)
    model.blind = lambda length, depth: True
    after, visitor = run_job(service, data | {"baseline": before.id}), signed_in(service)
    pages = crawl(visitor, f"/jobs/{after.id}/changes")
    assert tabs(pages[f"/jobs/{after.id}/changes"]) == ["Got worse 6 RULER samples"]
    report = visitor.read(f"/jobs/{after.id}/report.html")
    old, new = (reply.text for reply in report.select_one(".change").select(".reply > p.text"))
    failing = report.select_one(".failing")
    expected = failing.select_one(".references li").text
    assert expected in old and expected not in new
    assert expected in failing.select_one(".evidence mark").text and "?" in failing.select_one(".asked").text

    delete_job(service.db, before.id)
    assert "Only its scores are here" in visitor.read(f"/jobs/{after.id}").select_one(".reply").text


def test_a_metric_counts_once_the_gate_holds_it(service, model, tmp_path):
    rows = [answer(n, invented=False) for n in range(3)]
    before = run_job(service, recorded(tmp_path, rows))
    rows[0]["answer"] = "You have 30 days for that."
    jobs = [recorded(tmp_path, rows, baseline=before.id, gate=gate) for gate in ({}, {"answer_f1": 0.1})]
    worse = [{move.metric for move in run_job(service, job).comparison.rag.worse} for job in jobs]
    assert worse[1] - worse[0] == {"answer_f1"}


def test_pick_jobs_from_the_list_and_read_both_answers(page, service, url, tmp_path):
    def run(name, cost, **changes):
        spent = {"latency_ms": 1000 * cost, "usage": {"prompt_tokens": 100 * cost, "cost": cost / 100}}
        rows = [answer(n, invented=False) | spent | (changes if n == 0 else {}) for n in range(4)]
        return run_job(service, recorded(tmp_path, rows, name=name)).id

    other = [{"id": "1", "text": f"Shipping takes a week. {'x' * 200}"}]
    ids = [run("old", 3), run(MARKUP, 1, answer="Within 90 days.", contexts=other), run("third", 2)]
    sign_in(page, f"{url}/jobs")
    for job_id in ids[:2]:
        page.get_by_label(job_id).check()
    page.get_by_role("button", name="Compare the ticked jobs").click()
    page.wait_for_url(f"{url}/compare?a={ids[0]}&b={ids[1]}")
    expect(page.locator(".reply mark")).to_have_text(["30", "90"])
    page.get_by_text("The contexts differ: 1 gone, 1 new").click()
    expect(page.locator(".passages").last).to_contain_text("Shipping takes a week.")
    assert_sound(page)

    page.goto(f"{url}/compare?{'&'.join(f'job={job_id}' for job_id in ids)}")
    expect(page.locator("[data-label^=Latency]")).to_have_text(["3,000", "1,000", "2,000"])
    expect(page.locator("[data-label=Cost]")).to_have_text(["0.03", "0.01", "0.02"])
    assert_sound(page)


def test_a_labelled_job_and_its_unlabelled_twin_tell_one_story(service, monkeypatch, tmp_path):
    use_credulous_judge(monkeypatch)
    labelled, twin = (
        run_job(service, job_of(tmp_path, [row(0, "reworded", **label), *map(row, range(1, 17))]) | {"name": name})
        for name, label in (("labelled", {"faithful": True}), ("twin", {}))
    )
    visitor, loaded, load = signed_in(service), [], Scores.compactly
    monkeypatch.setattr(Scores, "compactly", lambda stored: loaded.append(1) or load(stored))
    page = visitor.read(f"/compare?a={labelled.id}&b={twin.id}")
    cells = page.find("a", string="Faithfulness").find_parent("tr").select("td")
    assert [cell.text for cell in cells[:3]] == ["0.941 (1.000 with its labels)", "0.941", "0.000"]
    assert "labels moved the baseline's faithfulness from 0.941 to 1.000" in page.text
    assert [each.text for each in page.select("[data-label='Against the best'] b")] == ["Best", "0.000"]
    assert page.find("a", string="See where they differ") and len(loaded) == 2
