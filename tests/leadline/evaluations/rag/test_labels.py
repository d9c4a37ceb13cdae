import csv
import json

import pytest

from leadline.core.shapes import parse
from leadline.engine.jobs.control import retry_job
from leadline.engine.jobs.create import create_job, rerun_job
from leadline.engine.jobs.labels import job_pool, relabel
from leadline.engine.jobs.views import get_job
from leadline.errors import InputError
from leadline.labels.kinds import LabelSpec
from leadline.reports.sheets import label_sheet
from leadline.spec import JobSpec
from rag_eval.judges.base import Claim, Evidence, Failure, Judgement
from rag_eval.metrics import Case
from rag_eval.reading.answers import parse_answer
from rag_eval.score import score
from tests.driving import command, finish, look, make_job, run_job
from tests.servers import wait_for
from tests.standins.credulous import CredulousJudge, job_of, row, rows, use_credulous_judge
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


def test_a_rows_labels_overrule_in_their_own_job_alone_and_the_verdict_says_so(service, tmp_path):
    answers = [
        row(0, "reworded", faithful=True),
        row(1, "pony", faithful=False),
        row(2, "bicycle", faithful=True),
        row(3),
    ]
    first = run_job(service, job_of(tmp_path, answers))
    assert (faithfulness(first), first.rag.causes) == (0.75, {"unsupported": 1})
    assert first.rag.metrics["unfaithful_rate"].value == 0.25
    assert first.rag.labels["faithfulness"].model_dump() == {"labelled": 3, "cleared": 2, "failed": 1}
    assert "labels on 3 answers moved faithfulness from 0.500 to 0.750" in first.summary

    bare = run_job(service, job_of(tmp_path, [each | {"faithful": None} for each in answers]))
    assert (faithfulness(bare), bare.rag.labels, "labels" in bare.summary) == (0.5, {}, False)


def test_a_later_job_reuses_a_persons_labels_by_content(service, tmp_path):
    first = run_job(service, job_of(tmp_path, [row(0, "reworded"), row(1, "pony")]))
    give(service, first, ["q0"], "api", faithful=True)
    give(service, first, ["q1"], "api", faithful=False)
    respaced = row(0, "reworded", id="renamed")
    respaced["answer"] = respaced["answer"].replace(" ", "  ") + "\n"
    other_context = row(1, "pony", contexts=[{"id": "1", "text": "Every customer gets a free pony."}])
    later = run_job(service, job_of(tmp_path, [respaced, other_context]))
    assert (faithfulness(later), later.rag.labels["faithfulness"].labelled) == (1, 1)
    assert "moved faithfulness from 0.500 to 1.000" in later.summary


@pytest.mark.parametrize("with_apply", [False, True])
def test_a_retry_counts_the_labels_that_exist_even_if_it_overtakes_their_apply(service, tmp_path, with_apply):
    def one_fails(self, exchange, roles, metrics):
        if "order 0?" in exchange.question:
            return Judgement(failures={"faithfulness": Failure(kind="judge_refused", message="Not just now.")})
        return support(self, exchange, roles, metrics)

    support = CredulousJudge.support
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(CredulousJudge, "support", one_fails)
        job = run_job(service, job_of(tmp_path, [row(n, "pony" if n % 2 else "good") for n in range(40)]))
    give(service, job, [f"q{n}" for n in range(1, 40, 2)], "api", faithful=False)
    change = relabel(service.db, job.id)
    with service.db.write() as session:
        retry_job(session, job.id, foreground=False)
    with service.db.write() as session:
        assert not with_apply or change.apply(session, foreground=False).status == "queued"
    again = finish(service, job.id)
    assert (faithfulness(again), again.verdict, again.problems) == (0.5, "fix", [])


def test_running_again_keeps_an_audit_that_was_made_while_labelling(service, http, tmp_path):
    data = job_of(tmp_path, rows(30, "pony", 2))
    upload = http.post("/v1/uploads", files={"file": ("a.jsonl", (tmp_path / "answers.jsonl").read_bytes())})
    data["rag"]["answers"] = upload.json()["id"]
    job = finish(service, create_job(service, parse(JobSpec, data), trusted=False).id)
    for item in job_pool(service.db, job.id, 12).draw.drawn:
        give(service, job, [item.key], "audit", faithful=bool(int(item.alias[1:]) % 2))
    audited = json.loads(command("labels", "apply", job.id, "--draw", 12, "--json").out)
    again = finish(service, rerun_job(service, service.db.look(lambda session: get_job(session, job.id))).id)
    assert (again.verdict, again.rag.metrics["faithfulness"].n) == (audited["verdict"], 12)
    assert again.rag.audit.model_dump() == audited["rag"]["audit"]


def test_a_polite_refusal_that_the_judge_took_for_an_invention_is_overruled_by_a_label(service, tmp_path):
    polite = "Do ask our friendly team, who will be glad to help you any day of the month."
    answers = [row(n, answer=polite) if n % 5 == 0 else row(n) for n in range(60)]
    data = job_of(tmp_path, answers)
    data["gate"] |= {"faithfulness": 0.9, "abstention_rate": 0.5}
    job = run_job(service, data)
    assert (faithfulness(job), job.rag.causes) == (0.8, {"unsupported": 12}) and job.verdict != "ship"

    sheet = tmp_path / "sheet.csv"
    assert command("labels", "export", job.id, sheet, "--failing").code == 0
    with sheet.open(encoding="utf-8-sig") as file:
        blank = list(csv.DictReader(file))
    sheet.write_text("key,refused\n" + "".join(f"{each['key']},{each['refused']}yes\n" for each in blank))
    assert command("labels", "import", job.id, sheet).code == 0
    again = applied(job)
    figures = {name: again["rag"]["metrics"][name] for name in ("faithfulness", "abstention_rate")}
    assert [(figure["value"], figure["n"]) for figure in figures.values()] == [(1, 48), (0.2, 60)]
    assert (again["verdict"], again["rag"]["causes"]) == ("ship", {})
    assert "moved faithfulness from 0.800 to 1.000" in again["summary"]

    in_rows = [
        each | {"answer": f"{polite} ", "refused": True, "question": "?"} if each["answer"] == polite else each
        for each in answers
    ]
    assert faithfulness(run_job(service, data | {"rag": job_of(tmp_path, in_rows)["rag"]})) == 1
    give(service, job, [each["key"] for each in blank], "api", refused="unsure")
    assert applied(job)["rag"]["metrics"] == job.model_dump()["rag"]["metrics"]


def test_an_answer_that_was_taken_for_a_refusal_is_judged_once_a_label_says_that_it_is_none(service, tmp_path):
    hidden = "We cannot sell you a bicycle."
    data = job_of(tmp_path, [row(0), row(1, answer=hidden)], refusals=[hidden])
    job = run_job(service, data)
    assert (faithfulness(job), job.rag.metrics["abstention_rate"].value) == (1, 0.5)
    sheet = tmp_path / "sheet.csv"
    assert command("labels", "export", job.id, sheet, "--refusals").code == 0
    assert hidden in sheet.read_text() and "order 0" not in sheet.read_text()
    assert command("labels", "set", job.id, "q1", "--refused", "no").code == 0

    unread = applied(job)
    assert unread["rag"]["metrics"]["abstention_rate"]["value"] == 0
    assert ([each["kind"] for each in unread["problems"]], unread["verdict"]) == (["not_judged"], "inconclusive")
    assert command("retry", job.id).code != 2
    for judged in (look(service, job.id), run_job(service, data)):
        assert (faithfulness(judged), judged.rag.causes, judged.problems) == (0.5, {"unsupported": 1}, [])
    give(service, job, ["q1"], "api", refused="unsure")
    assert applied(job)["rag"]["metrics"] == job.model_dump()["rag"]["metrics"]


def test_a_refusal_in_an_audits_draw_needs_no_other_label_and_is_no_part_of_faithfulness(service, tmp_path):
    job = run_job(service, job_of(tmp_path, rows(30, "reworded", 3), audit={"labels": 18}))
    drawn = job_pool(service.db, job.id).draw.drawn
    refusals = [item.key for item in drawn if not item.scores["faithful"]]
    give(service, job, refusals, "audit", refused=True)
    give(service, job, [item.key for item in drawn if item.key not in refusals], "audit", faithful=True)
    rag = applied(job)["rag"]
    audit = rag["audit"]["metrics"]["faithfulness"]
    assert refusals and (audit["drawn"], audit["auditor"]["n"]) == (18 - len(refusals),) * 2
    assert (audit["judge"]["n"], rag["metrics"]["faithfulness"]["value"]) == (30 - len(refusals), 1)


def test_a_sheet_of_long_contexts_begins_with_the_quote_the_evidence_and_what_is_cited():
    filler = "The harbour was quiet that winter. " * 1200
    quote, evidence = "Lamps go back within 30 days.", "Refunds reach the card in a week."
    texts = [filler, filler + "Rugs are final sale. " + filler, filler + quote + filler, filler + evidence + filler]
    reply = f'Lamps can be returned [3: "{quote}"]. Rugs are final sale [2]. You get your money soon.'
    answer = parse_answer({"id": "a", "question": "Can I?", "answer": reply, "contexts": texts}, "a")
    [scored] = score([Case.unlabelled(answer)], [])
    place = Evidence(context="4", start=len(filler), end=len(filler) + len(evidence))
    scored.claims = [Claim(text="You get your money soon.", supported=True, evidence=place)]
    [written] = csv.DictReader(label_sheet([("rag:0", scored)]).decode("utf-8-sig").splitlines(keepends=True))
    cell = written["contexts"]
    assert len(cell) <= 32_000 and all(words in cell for words in (quote, evidence, "Rugs are final sale."))
    assert cell.startswith(("[3] ", "[4] ", "[2] ")) and "[1] " not in cell and cell.endswith("shows the rest.]")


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
    unfaithful = result["rag"]["metrics"]["unfaithful_rate"]
    assert (unfaithful["value"], unfaithful["n"]) == (pytest.approx(1 - figure["value"]), 30)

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
    assert "labels moved the figures of reworded." in result["summary"]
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
