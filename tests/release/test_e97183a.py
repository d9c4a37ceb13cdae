"""What users stored with the second release opens whole, and works on: variants, labels, audits and traces."""

import json
import os
from types import SimpleNamespace

import pytest

from leadline.engine.delivery import flush
from leadline.monitors.traces import read_due_traces
from leadline.service import open_service
from leadline.tracing.links import project_url
from tests.api.web.visiting import Visitor
from tests.driving import AUTH, KEY, command
from tests.release import shop, story
from tests.release.stored import differences, restore
from tests.standins.langfuse_server import LangfuseServer

RELEASE = "e97183a"
RESULT = story.RECORDED / RELEASE / "result.json"
SEEN = json.loads(story.load(RELEASE, "replies.json.gz"))
_SPANS_ARE_DUE = "UPDATE monitor_spans SET due_at = '2020-01-01 00:00:00.000000';"
IDS = SEEN["ids"]
VARIANTS = {each["name"]: each["job_id"] for each in SEEN["replies"][f"/v1/jobs/{IDS['variants']}"]["variants"]}


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def _restored(request, tmp_path_factory):
    postgres = request.getfixturevalue("postgres") if request.param == "postgres" else None
    with LangfuseServer() as langfuse, pytest.MonkeyPatch.context() as patch:
        dump = story.load(RELEASE, "database.sql.gz") + _SPANS_ARE_DUE
        environment = restore(dump, tmp_path_factory.mktemp("release"), postgres)
        environment |= langfuse.environment | {
            "LEADLINE_API_KEY": KEY,
            "LANGFUSE_PUBLIC_URL": f"http://{shop.LANGFUSE}",
        }
        for name in [name for name in os.environ if name.startswith(("LEADLINE_", "LANGFUSE_", "OTEL_"))]:
            patch.delenv(name)
        for name, value in environment.items():
            patch.setenv(name, value)
        service = open_service()
        http = Visitor(service, headers=AUTH)
        patch.undo()
        # A service learns its project as it delivers, and puts it in links from then on.
        project_url(service.settings.langfuse)
        http.sign_in()
        yield SimpleNamespace(service=service, http=http, langfuse=langfuse, environment=environment)
        service.db.engine.dispose()


@pytest.fixture
def upgraded(_restored, monkeypatch):
    """Today's API and command on the released database. No driver runs, so nothing changes by itself."""
    for name, value in _restored.environment.items():
        monkeypatch.setenv(name, value)
    return _restored


def get(upgraded, path):
    return upgraded.http.get(path).raise_for_status().json()


def ran(*arguments):
    outcome = command(*arguments, "--json")
    assert outcome.code != 2, outcome.err
    return json.loads(outcome.out)


def test_jobs_variants_audits_and_monitors_open_whole(upgraded):
    replies = SEEN["replies"] | {f"/v1/jobs/{IDS['labelled']}?scores=true": json.loads(RESULT.read_text())}
    assert not [fault for path, reply in replies.items() for fault in differences(reply, get(upgraded, path), path)]


def test_the_pages_and_reports_render(upgraded):
    labelled, monitor = f"/jobs/{IDS['labelled']}", f"/monitors/{IDS['judged']}"
    kinds = {
        each["axis"]: each["key"]
        for each in SEEN["replies"][f"/v1/jobs/{IDS['every_kind']}/samples?limit=1000"]["items"]
    }
    pages = {
        "/jobs": "labelled",
        **{f"/jobs/{IDS['every_kind']}/samples/{key}": "release" for key in kinds.values()},
        f"/jobs/{IDS['every_kind']}/report.html": "LongBench v2",
        f"/jobs/{IDS['ragas']}": "RAGAS",
        f"/jobs/{IDS['ragas']}/samples/rag:1": "The context holds",
        f"/jobs/{IDS['variants']}": "terse",
        **{f"/jobs/{IDS['variants']}/report.{form}": "terse" for form in ("html", "md", "json", "csv")},
        f"/compare?a={VARIANTS['as_is']}&b={VARIANTS['terse']}": "Soon",
        labelled: "prod",
        **{f"{labelled}/report.{form}": "no_bicycles" for form in ("html", "md", "json", "csv")},
        f"{labelled}/samples": "return chairs",
        f"{labelled}/samples/rag:1": "The closest evidence does not say this",
        f"{labelled}/samples/rag:3": "return kettles",
        f"{labelled}/samples/rag:10": "return vases",
        f"{labelled}/review": "labelled",
        monitor: "10 of 10 counted",
        f"{monitor}/answers": "return chairs",
        f"{monitor}/answers/q1": "The closest evidence does not say this",
        f"/monitors/{IDS['traced']}/answers/{IDS['read_trace']}": "Sale items are final",
    }
    assert not [path for path, words in pages.items() if words not in upgraded.http.get(path).raise_for_status().text]


def test_the_traces_that_waited_reach_langfuse_with_their_scores(upgraded):
    assert flush(upgraded.service, IDS["labelled"]) is None
    langfuse = upgraded.langfuse
    spans = {(span["traceId"], span["name"]) for span in langfuse.observations}
    assert not set(map(tuple, SEEN["delivered"]["spans"])) - spans
    assert not list(
        differences(SEEN["delivered"]["scores"], {score["id"]: score for score in langfuse.scores.values()})
    )
    assert (len(langfuse.items), langfuse.refused) == (len(shop.answers()), []) and langfuse.queue_items


def test_a_job_is_summed_up_again_with_the_label_that_waited(upgraded):
    before, expected = SEEN["replies"][f"/v1/jobs/{IDS['labelled']}"], SEEN["summed_again"]
    again = ran("labels", "apply", IDS["labelled"])
    figures = {name: {"value": figure["value"], "n": figure["n"]} for name, figure in expected["metrics"].items()}
    kept = {"metrics": figures} | {part: expected[part] for part in ("labels", "causes", "coverage")}
    assert not list(differences(kept, again["rag"]))
    assert (
        again["verdict"] == "fix"
        and figures["faithfulness"]["value"] > before["rag"]["metrics"]["faithfulness"]["value"]
    )
    assert not list(differences(before["rag"], get(upgraded, f"/v1/jobs/{IDS['labelled']}/earlier/2")["rag"]))


def test_a_label_on_a_variant_has_its_job_summed_up_again(upgraded):
    path = f"/v1/jobs/{VARIANTS['terse']}"
    upgraded.http.post(f"{path}/labels", json=[{"id": "q1", "correct": True}]).raise_for_status()
    assert ran("labels", "apply", VARIANTS["terse"])["id"] == IDS["variants"]
    before, now = (job["rag"]["metrics"]["correctness"] for job in (SEEN["replies"][path], get(upgraded, path)))
    assert (now["n"], now["value"]) == (before["n"], pytest.approx(before["value"] + 1 / before["n"]))


def test_monitors_take_labels_and_read_the_spans_that_waited(upgraded):
    judged = f"/v1/monitors/{IDS['judged']}"
    upgraded.http.post(f"{judged}/labels", json=[{"id": "q1", "faithful": True}]).raise_for_status()
    assert get(upgraded, f"{judged}/answers/q1")["scores"]["faithfulness"] == 1
    read_due_traces(upgraded.service, IDS["traced"])
    waited = get(upgraded, f"/v1/monitors/{IDS['traced']}/answers/{IDS['waiting_trace']}")
    assert (waited["answer"]["answer"], waited["scores"]["citation_miss_rate"]) == ("Sale items are final [2].", 0)


@pytest.mark.parametrize("baseline", ["prod", RESULT], ids=["pinned", "file"])
def test_a_result_serves_as_a_baseline(upgraded, tmp_path, baseline):
    rag = shop.write_files(tmp_path) | {"metrics": ["citations", "spans"]}
    invented = [row | {"answer": "Any time [9]."} if row["id"] == "q13" else row for row in shop.answers()]
    shop.write_rows(tmp_path / "answers.jsonl", invented)
    (job := tmp_path / "job.json").write_text(json.dumps({"rag": rag}))
    changes = ran("run", job, "--baseline", baseline, "--force-baseline")["comparison"]["rag"]["metrics"]
    assert (changes["span_recall"]["value"], changes["span_recall"]["n"]) == (0, len(shop.GOODS))
    assert changes["citation_miss_rate"]["value"] == pytest.approx(1 / 13)
