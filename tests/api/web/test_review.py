"""Reviewing by keyboard, in real Chromium."""

from playwright.sync_api import expect

from leadline.engine.jobs.labels import job_pool
from tests.api.web.browsing import assert_sound, sign_in
from tests.api.web.visiting import MARKUP, Visitor
from tests.driving import finish, run_job
from tests.standins.credulous import job_of, row, rows, use_credulous_judge


def press(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


def test_audit_by_keyboard_undo_and_sum_up_again(page, service, processes, monkeypatch, tmp_path):
    server = processes.serve()
    use_credulous_judge(monkeypatch)
    answers = [each | {"question": f"{MARKUP} {each['question']}"} for each in rows(40, "pony", 2)]
    job = run_job(service, job_of(tmp_path, answers, audit={"labels": 11}))
    first, second = (item.alias[1:] for item in job_pool(service.db, job.id).draw.drawn[:2])
    sign_in(page, f"{server.url}/jobs/{job.id}/review")
    expect(page.locator("#asked")).to_contain_text(f"{MARKUP} Can I return order {first}?")
    assert "The judge thinks so" not in page.content() and page.locator("mark.supported, .opinion").count() == 0
    assert_sound(page)

    press(page, "n")
    expect(page.locator("#previous")).to_contain_text("Disagrees")
    expect(page.locator("#asked")).to_contain_text(f"order {second}?")
    press(page, "k")
    expect(page.get_by_role("button", name="Not faithful")).to_have_attribute("aria-pressed", "true")
    expect(page.locator("main")).to_contain_text("The judge thinks so")
    press(page, "z")
    expect(page.locator("#progress")).to_have_text("0 of 11 labelled")
    expect(page.locator("#asked")).to_contain_text(f"order {first}?")
    assert "The judge thinks so" not in page.content()

    page.keyboard.press("Control+f")
    ponies = 0
    for done in range(11):
        expect(page.locator("#progress")).to_have_text(f"{done} of 11 labelled")
        assert ("after 10 labels" in page.locator("#figures").inner_text()) == (done < 10)
        is_pony = "pony" in page.locator(".reading").inner_text()
        ponies += is_pony
        press(page, "n" if is_pony else "F")
    expect(page.locator("#figures .figure b")).to_have_text(
        [f"{1 - ponies / 11:.3f}", "1.000", f"{1 - ponies / 11:.3f}"]
    )
    assert_sound(page)

    page.get_by_role("button", name="Sum up again").click()
    expect(page.locator(".conclusion h2")).to_contain_text("Fix")
    expect(page.locator("#audit")).to_contain_text("11 of 11 counted")
    assert_sound(page)


def test_failing_answers_show_the_judge_and_a_repeated_form_does_no_harm(service, monkeypatch, tmp_path):
    use_credulous_judge(monkeypatch)
    job = run_job(service, job_of(tmp_path, [row(0), row(1, "reworded"), row(2, "bicycle")]))
    visitor, path = Visitor(service), f"/jobs/{job.id}/review"
    visitor.sign_in()
    shown = visitor.read(path)
    assert "The judge thinks so" in shown.text and "0 of 2" in shown.select_one("#progress").text
    for _ in range(2):
        visitor.submit(path, path, key="rag:1", faithful="yes")
    visitor.submit(path, path, key="rag:2")
    assert "All are labelled" in visitor.read(path).text
    for left in ("1 of 2", "0 of 2"):
        label = visitor.read(path).select_one("[name=label]")["value"]
        for _ in range(2):
            visitor.submit(path, f"{path}/undo", label=label)
        assert left in visitor.read(path).select_one("#progress").text
    assert "0 of 3" in visitor.read(f"{path}?queue=audit&draw=60").select_one("#progress").text
    assert visitor.post(path, data={"key": "rag:0", "faithful": "no"}).status_code == 403


def test_undo_takes_back_only_what_was_given_on_this_job(service, monkeypatch, tmp_path):
    use_credulous_judge(monkeypatch)
    jobs = [run_job(service, job_of(tmp_path, [row(0, "reworded")])) for _ in range(2)]
    visitor, (first, second) = Visitor(service), (f"/jobs/{job.id}/review" for job in jobs)
    visitor.sign_in()
    visitor.submit(first, first, key="rag:0", faithful="yes")
    assert not visitor.read(second).select("[name=label]")
    visitor.submit(second, second, key="rag:0", faithful="yes")
    visitor.submit(second, f"{second}/undo", label=visitor.read(second).select_one("[name=label]")["value"])
    assert not visitor.read(second).select("[name=label]")
    assert "1 of 1" in visitor.read(first).select_one("#progress").text


def test_the_page_takes_refusals_in_both_directions(service, monkeypatch, tmp_path):
    use_credulous_judge(monkeypatch)
    job = run_job(service, job_of(tmp_path, [row(0, "reworded"), row(1, answer="I don't know.")]))
    visitor, path = Visitor(service), f"/jobs/{job.id}/review"
    visitor.sign_in()
    assert visitor.read(path).select_one("[data-key=r]")["name"] == "refused"
    assert "All are labelled" in visitor.submit(path, path, key="rag:0", refused="yes").text

    path += "?queue=refusals"
    assert {each["name"] for each in visitor.read(path).select(".labelling button[name]")} == {"refused"}
    assert 'name="faithful"' in visitor.submit(path, path, key="rag:1", refused="no").text
    assert "Sum up again" in visitor.submit(path, path, key="rag:1", faithful="no").text


def test_a_quick_second_key_counts_for_the_answer_that_is_shown(page, service, url, monkeypatch, tmp_path):
    use_credulous_judge(monkeypatch)
    job = run_job(service, job_of(tmp_path, [row(0, "reworded"), row(1, "reworded")]))
    sign_in(page, f"{url}/jobs/{job.id}/review")
    with page.expect_navigation():
        page.evaluate("""() => [..."fa"].forEach(key =>
            document.body.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true})))""")
    labels = service.db.look(job_pool(service.db, job.id).labels)
    assert {key: {name: each.value for name, each in own.items()} for key, own in labels.items()} == {
        "rag:0": {"faithful": True, "refused": False}
    }


def test_a_reader_overrules_the_judge_on_a_samples_page_and_the_first_result_is_kept(service, monkeypatch, tmp_path):
    use_credulous_judge(monkeypatch)
    job = run_job(service, job_of(tmp_path, rows(20, "reworded", 1)))
    visitor, here = Visitor(service), f"/jobs/{job.id}"
    visitor.sign_in()
    sample = f"{here}/samples/rag:0"
    assert not visitor.read(sample).select("#overruled, .uncounted")
    visitor.press(sample, "Faithful")
    assert not visitor.press(sample, "Undo").select("#overruled, .uncounted")
    shown = visitor.press(sample, "Faithful")
    assert "to be faithful, where the judge found it to be not faithful" in shown.select_one("#overruled").text
    assert "found 0 of 1 supported. overruled by a person" in shown.text
    assert "1 answer of this job" in visitor.read(here).select_one(".uncounted").text

    visitor.press(here, "Sum up again")
    finish(service, job.id)
    shown = visitor.read(here)
    assert not shown.select(".uncounted") and shown.select_one(".axis .figure b").text != "0.000"
    assert "Passes" in visitor.read(sample).select_one(".facts").text
    first = visitor.read(shown.select_one("#earlier a")["href"])
    assert "has been replaced" in first.text and not first.select("main form")
    assert "0.000" in [each.text for each in first.select(".axis .figure b")]


def test_a_draw_is_remembered_before_it_is_summed_up(service, monkeypatch, tmp_path):
    use_credulous_judge(monkeypatch)
    job = run_job(service, job_of(tmp_path, rows(20, "pony", 1)))
    visitor, here = Visitor(service), f"/jobs/{job.id}"
    visitor.sign_in()
    for _ in range(10):
        visitor.press(f"{here}/review?queue=audit&draw=12", "Not faithful")
    assert visitor.read(f"{here}/review").select_one("#progress").text == "10 of 12 labelled"
    assert "10 answers" in visitor.read(here).select_one(".uncounted").text
    visitor.press(here, "Sum up again")
    again = finish(service, job.id)
    assert again.verdict == "fix" and again.rag.audit.corrects("faithfulness")
