import csv
import json

import pytest

from leadline.core.shapes import parse
from leadline.engine.jobs.create import rerun_job
from leadline.engine.jobs.labels import job_pool
from leadline.engine.jobs.views import get_job
from leadline.errors import InputError
from leadline.labels.spec import LabelSpec
from leadline.spec import JobSpec
from tests.driving import command, finish, look, make_job, run_job
from tests.servers import wait_for
from tests.standins.credulous import job_of, row, rows, use_credulous_judge
from tests.standins.serving import LoopbackServer, Response


@pytest.fixture(autouse=True)
def _judge(monkeypatch):
    use_credulous_judge(monkeypatch)


def faithfulness(job):
    return job.rag.metrics["faithfulness"].value


def give(service, job, keys, source, **labels):
    with service.db.write() as session:
        job_pool(service.db, job.id).give(session, [LabelSpec(id=key, **labels) for key in keys], source, None)


def applied(job):
    ran = command("labels", "apply", job.id, "--json")
    assert ran.code != 2, ran.err
    return json.loads(ran.out)


def test_a_rows_labels_overrule_and_a_later_job_reuses_them_by_content(service, tmp_path):
    answers = [row(0, "reworded", faithful=True), row(1, "pony", faithful=False), row(2, "reworded"), row(3)]
    first = run_job(service, job_of(tmp_path, answers))
    assert (faithfulness(first), first.rag.causes) == (0.5, {"unsupported": 2})
    assert first.rag.labels["faithfulness"].model_dump() == {"labelled": 2, "cleared": 1, "failed": 1}

    respaced = row(0, "reworded", id="renamed")
    respaced["answer"] = respaced["answer"].replace(" ", "  ") + "\n"
    other_context = row(1, "pony", contexts=[{"id": "1", "text": "Every customer gets a free pony."}])
    later = run_job(service, job_of(tmp_path, [respaced, other_context]))
    assert (faithfulness(later), later.rag.labels["faithfulness"].labelled) == (1, 1)


def test_a_later_word_stands_against_an_unchanged_row_but_not_a_changed_one(service, tmp_path):
    job = run_job(service, job_of(tmp_path, [row(0, faithful=True)]))
    assert command("labels", "set", job.id, "q0", "--faithful", "no").code == 0
    assert faithfulness(run_job(service, job_of(tmp_path, [row(0, faithful=True)]))) == 0
    assert command("labels", "set", job.id, "q0", "--faithful", "yes").code == 0
    assert faithfulness(run_job(service, job_of(tmp_path, [row(0, faithful=False)]))) == 0


def test_correct_labels_make_a_figure_with_no_gold_only_when_nearly_all_have_one(service, tmp_path):
    few = run_job(service, job_of(tmp_path, [row(0, correct=False), *map(row, range(1, 12))]))
    assert "correctness" not in few.rag.metrics and sum(few.rag.causes.values()) == 1
    every = run_job(service, job_of(tmp_path, [row(n, correct=n > 8) for n in range(12)]))
    assert (every.rag.metrics["correctness"].value, every.verdict) == (0.25, "fix")


def test_summing_up_again_changes_the_verdict_and_keeps_the_first_result(each_service, tmp_path):
    job = run_job(each_service, job_of(tmp_path, rows(20, "reworded", 2)))
    assert (job.verdict, faithfulness(job)) == ("fix", 0.5)
    sheet = tmp_path / "sheet.csv"
    assert command("labels", "export", job.id, sheet, "--failing").code == 0
    with sheet.open(encoding="utf-8-sig") as file:
        blank = list(csv.DictReader(file))
    assert len(blank) == 10 and "judge" not in sheet.read_text()
    # As a spreadsheet in much of Europe saves it.
    sheet.write_text("Key;Faithful\r\n" + "".join(f"{each['key']};Yes \r\n" for each in blank), encoding="utf-16")
    assert "kept: 10" in command("labels", "import", job.id, sheet).out

    again = applied(job)
    assert (again["id"], again["rag"]["metrics"]["faithfulness"]["value"], again["rag"]["causes"]) == (job.id, 1, {})
    assert again["verdict"] != "fix"
    assert "first verdict was `fix`" in str(again["warnings"]) and "not drawn at random" in str(again["warnings"])
    assert applied(job)["finished_at"] == again["finished_at"]
    first = json.loads(command("labels", "earlier", job.id, "--json").out)
    for part in ("verdict", "rag", "checks", "scores"):
        assert first[part] == job.model_dump(mode="json")[part]

    give(each_service, job, ["q0"], "api", faithful="unsure")
    assert applied(job)["rag"]["causes"] == {"unsupported": 1}
    assert json.loads(command("labels", "earlier", job.id, "--json").out)["verdict"] == "fix"
    command("baseline", "set", "main", job.id)
    give(each_service, job, ["q2"], "api", faithful=False)
    assert "pinned" in command("labels", "apply", job.id).err
    assert look(each_service, job.id).rag.causes == {"unsupported": 1}


@pytest.mark.parametrize(
    ("text", "named"),
    [("id,faithful\nq0,no\nq7,no\n", "'q7'"), ("id,faithful\nq0,no\nq1,maybe\n", "maybe"), ("id\nq0\n", "no row has")],
)
def test_a_bad_label_file_is_named_and_keeps_nothing(service, tmp_path, text, named):
    job = run_job(service, job_of(tmp_path, [row(0), row(1)]))
    (path := tmp_path / "labels.csv").write_text(text)
    ran = command("labels", "import", job.id, path)
    assert ran.code == 2 and named in ran.err
    assert service.db.look(job_pool(service.db, job.id).labels) == {}


def test_labels_by_route_can_be_taken_back(service, http, tmp_path):
    job = run_job(service, job_of(tmp_path, [row(0), row(1, "pony")]))
    path, label = f"/v1/jobs/{job.id}/labels", [{"id": "q1", "faithful": False}]
    [kept] = http.post(path, json=label).json()
    assert http.post(path, json=label).json() == [kept]
    assert http.post(path, json=[{"id": "q1", "faithful": "no"}]).status_code == 422
    for expected in (0.5, 1):
        assert http.post(f"{path}/apply").status_code == 202
        wait_for(lambda: not look(service, job.id).is_open, what="the new result")
        assert faithfulness(look(service, job.id)) == expected
        assert http.delete(f"{path}/{kept['label_id']}").status_code == (204 if expected < 1 else 404)
    earlier = [http.get(f"/v1/jobs/{job.id}/earlier/{number}") for number in (1, 2, 3)]
    assert [reply.json()["rag"]["metrics"]["faithfulness"]["value"] for reply in earlier[:2]] == [1, 0.5]
    assert earlier[2].status_code == 404


def test_langfuse_annotations_are_joined_by_trace(service, tmp_path, monkeypatch):
    job = run_job(service, job_of(tmp_path, [row(0, "pony", trace_id="from-production"), row(1, "pony"), row(2)]))
    traces = ["from-production", job_pool(service.db, job.id).find("q1").traces[0][0], "of-something-else"]
    times = dict.fromkeys(("timestamp", "createdAt", "updatedAt"), "2026-01-01T00:00:00Z")
    score = {"id": "s", "projectId": "p", "name": "hallucination", "source": "ANNOTATION", "environment": "default"}
    score |= times | {"dataType": "BOOLEAN", "value": True}

    class Annotations(LoopbackServer):
        def respond(self, call):
            data = [score | {"subject": {"kind": "trace", "id": trace}} for trace in traces]
            return Response(body={"data": data, "meta": {"limit": 100}})

    with Annotations() as langfuse, monkeypatch.context() as patch:
        for name, value in (("BASE_URL", langfuse.origin), ("PUBLIC_KEY", "pk"), ("SECRET_KEY", "sk")):
            patch.setenv(f"LANGFUSE_{name}", value)
        ran = command("labels", "pull", job.id, "--faithful", "hallucination")
    assert "kept: 2" in ran.out, ran.err
    assert applied(job)["rag"]["causes"] == {"unsupported": 2}


def test_peoples_audit_counts_only_the_draw_and_only_in_its_order(service, tmp_path):
    job = run_job(service, job_of(tmp_path, rows(90, "pony", 3), audit={"labels": 30}))
    assert faithfulness(job) == 1 and "30 drawn answers wait" in job.summary
    drawn = [item.alias for item in job_pool(service.db, job.id).draw.drawn]
    ponies = {f"q{n}" for n in range(0, 90, 3)}

    give(service, job, ponies, "review", faithful=False)
    rag = applied(job)["rag"]
    assert rag["audit"]["metrics"]["faithfulness"]["auditor"]["n"] == 0
    assert rag["metrics"]["faithfulness"]["n"] == 90

    give(service, job, [key for key in drawn if key not in ponies], "audit", faithful=True)
    result = applied(job)
    figure, audit = result["rag"]["metrics"]["faithfulness"], result["rag"]["audit"]["metrics"]["faithfulness"]
    assert figure == audit["corrected"] and figure["n"] == 30 and figure["low"] < 2 / 3 < figure["high"]
    assert figure["value"] == audit["agreement"]["value"] == pytest.approx(len(set(drawn) - ponies) / 30)
    assert (result["verdict"], audit["judge"]["value"]) == ("fix", 1)

    later = run_job(service, job_of(tmp_path, rows(90, "pony", 3)[::-1], audit={"labels": 30}))
    assert later.rag.metrics["faithfulness"].model_dump() == figure


def test_a_stronger_judge_audits_a_share_and_turns_the_verdict(service, http, model, tmp_path):
    data = job_of(
        tmp_path, rows(60, "pony", 2), audit={"judge": {"url": model.url, "api_key": "sk-hush"}, "share": 0.2}
    )
    upload = http.post("/v1/uploads", files={"file": ("a.jsonl", (tmp_path / "answers.jsonl").read_bytes())})
    data["rag"]["answers"] = upload.json()["id"]
    job_id = http.post("/v1/jobs", json=data).json()["id"]
    wait_for(lambda: not look(service, job_id).is_open, what="the job to end")
    job = look(service, job_id)
    audit = job.rag.audit.metrics["faithfulness"]
    assert (job.verdict, audit.judge.value, audit.drawn, audit.auditor.n) == ("fix", 1, 12, 12)
    assert job.rag.metrics["faithfulness"] == audit.corrected and audit.corrected.low < 0.5 < audit.corrected.high
    assert job.rag.audit.auditor.startswith("RAGAS") and job.usage.judge_tokens
    assert "sk-hush" not in job.model_dump_json()
    again = rerun_job(service, service.db.look(lambda session: get_job(session, job_id)))
    assert again.inline["rag.audit.judge"]["api_key"] == "sk-hush"


def test_an_auditor_that_fails_leaves_the_figure_unmeasured_until_a_retry(service, model, tmp_path):
    job = make_job(service, job_of(tmp_path, rows(12, "good", 1), audit={"judge": {"url": model.url}, "share": 1}))
    model.api_key = "changed since"
    failed = finish(service, job.id)
    assert failed.verdict == "inconclusive" and "The audit's judge" in failed.problems[0].message
    model.api_key = None
    assert json.loads(command("retry", job.id, "--json").out)["rag"]["audit"]["metrics"]["faithfulness"]["drawn"] == 12
    assert not look(service, job.id).problems


@pytest.mark.parametrize(
    ("audit", "named"),
    [({}, "either"), ({"labels": 60, "judge": "x"}, "either"), ({"labels": 60, "share": 0.5}, "is for a `judge`")],
)
def test_an_audit_has_one_auditor(audit, named):
    with pytest.raises(InputError, match=named):
        parse(JobSpec, {"rag": {"answers": "a.jsonl", "audit": audit}})


def test_a_label_on_the_baseline_alone_makes_no_change(service, tmp_path):
    before = run_job(service, job_of(tmp_path, [row(0, "reworded", faithful=True), row(1, "reworded")]))
    later = [row(n, answer="It may go back within a month.") for n in (0, 1)]
    later[1]["faithful"] = True
    job = run_job(service, job_of(tmp_path, later) | {"baseline": before.id})
    assert ([move.id for move in job.comparison.rag.worse], [move.id for move in job.comparison.rag.better]) == (
        [],
        ["q1"],
    )
    assert "For 1 of the questions, a person's label is compared" in str(job.warnings)


def test_labels_on_a_variant_have_its_job_choose_again(service, tmp_path):
    (other := tmp_path / "other").mkdir()
    variants = {"reworded": {}, "invented": {"rag": job_of(other, rows(20, "bicycle", 1))["rag"]}}
    job = run_job(service, job_of(tmp_path, rows(20, "reworded", 1)) | {"variants": variants})
    variant = look(service, next(each.job_id for each in job.variants if each.name == "reworded"))
    assert job.verdict == "fix" and "no answers of its own" in command("labels", "apply", job.id).err
    give(service, variant, [f"q{n}" for n in range(20)], "api", faithful=True)
    result = applied(variant)
    assert (result["id"], result["verdict"], result["recommendation"]["variant"]) == (job.id, "ship", "reworded")
    assert json.loads(command("labels", "earlier", job.id, "--json").out)["verdict"] == "fix"


def test_people_audit_correctness_by_words_and_too_much_doubt_leaves_it_unmeasured(service, tmp_path):
    answers = [row(n, reference="within 30 days") for n in range(20)]
    data = job_of(tmp_path, answers, metrics=["citations"], audit={"labels": 12})
    job = run_job(service, data)
    drawn = [item.key for item in job_pool(service.db, job.id).draw.drawn]

    def outcome():
        return next(check["outcome"] for check in applied(job)["checks"] if check["name"] == "correctness")

    give(service, job, drawn, "audit", correct=False)
    assert outcome() == "fail"
    give(service, job, drawn[:2], "audit", correct="unsure")
    assert outcome() == "unmeasured" and "could not tell on 2 of 12" in str(look(service, job.id).warnings)
