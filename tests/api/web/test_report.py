"""The report file, in each of its forms."""

import csv
import io
import json

import pytest
import yaml
from bs4 import BeautifulSoup

from leadline.engine.jobs.shapes import SampleView
from leadline.reports.files import make_report
from leadline.reports.outline import evidence
from leadline.reports.sheets import to_csv
from leadline.store.tables import Sample
from tests.api.web.visiting import MARKUP, local_job
from tests.driving import PIPELINE, command, finish, make_job, ruler_job, run_job


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"), newline="")))


def test_the_ending_chooses_the_form(each_service, model, tmp_path):
    model.blind = lambda length, depth: depth > 0.5
    job = run_job(each_service, local_job(model, tmp_path))

    def report(name):
        ran = command("report", job.id, "--out", tmp_path / name)
        assert (ran.code, ran.out) == (0, f"Report: {tmp_path / name}\n")
        return (tmp_path / name).read_text(encoding="utf-8")

    html = report("new/report.HTML")
    page = BeautifulSoup(html, "html.parser")
    assert page.h1.text == MARKUP and page.select(".chart svg") and str(tmp_path) not in html
    assert not page.select("script, img, link, form, [src], [href]:not([href^='#'])")
    rows = rows_of(report("samples.csv"))
    assert len(rows) == 9 and len(page.select(".failing")) == sum(row["passed"] == "0" for row in rows) > 1
    assert [row["citation_miss_rate_count"] for row in rows] == ["1", "0", "0", *[""] * 6]
    assert json.loads(report("result.json")) == job.model_dump(mode="json")
    assert report("summary.md").startswith("## Leadline: **fix**")


def test_a_run_ends_by_naming_its_report_and_keeps_its_json_clean(service, model, tmp_path):
    (job := tmp_path / "job.yaml").write_text(yaml.safe_dump(ruler_job(model, samples=1)))
    out = tmp_path / "report.html"
    assert command("run", job, "--report", out).out.endswith(f"Report: {out}\n")
    ran = command("run", job, "--report", out, "--json")
    assert json.loads(ran.out)["id"] in out.read_text(encoding="utf-8") and ran.err.endswith(f"Report: {out}\n")


def test_a_bad_file_name_or_id_is_refused_and_a_queued_job_says_so(service, model, tmp_path):
    job, out = make_job(service, ruler_job(model)), tmp_path / "report.html"
    wrong, absent = command("report", job.id, "--out", tmp_path / "r.pdf"), command("report", "job_x", "--out", out)
    assert (wrong.code, absent.code, out.exists()) == (2, 2, False) and "use one of .html" in wrong.err
    assert command("report", job.id, "--out", out).code == 0 and "Queued" in out.read_text(encoding="utf-8")


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\n =1", "＝1", "\x00=1"])
def test_text_that_looks_like_a_formula_stays_text(text):
    sample = Sample(job_id="j", key="k", axis="ruler", score=0.0, detail={"reply": text})
    (row,) = rows_of(to_csv([SampleView.model_validate(sample, from_attributes=True)]))
    assert (row["reply"], row["score"], row["passed"]) == ("'" + text.replace("\x00", ""), "0.0", "")


def test_the_page_says_all_that_the_markdown_says(service, model, tmp_path):
    job = make_job(service, ruler_job(model, tasks=["vt"]) | {"rag": PIPELINE})
    model.fail_with = 400
    view = finish(service, job.id)
    markdown, html = (make_report(service, job.id, form).decode() for form in ("md", "html"))
    page = BeautifulSoup(html, "html.parser").text
    notes = [note for sections in evidence(view).values() for section in sections for note in section.notes]
    assert all(note.replace("`", "") in page for note in notes)
    assert all("Could not be scored: citation_miss_rate" in text and "too few" in text for text in (markdown, page))
