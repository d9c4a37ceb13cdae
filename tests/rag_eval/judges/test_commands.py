import json

import pytest
from typer.testing import CliRunner

from leadline.cli.judge import app
from leadline.errors import InputError
from tests.standins.model_server import ModelServer

pytestmark = pytest.mark.slow
POLICY = "Returns are accepted within 30 days. Gift cards cannot be refunded."


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def invoke(command, rows, *options):
        lines = (json.dumps({"id": f"a{at}", "contexts": [POLICY], **row}) for at, row in enumerate(rows))
        (tmp_path / "rows.jsonl").write_text("\n".join(lines))
        return CliRunner().invoke(app, [command, "rows.jsonl", *options], catch_exceptions=False)

    return invoke


def test_score_gives_each_answer_a_figure_or_a_cause(run):
    result = run("score", [{"answer": POLICY}, {"answer": "I don't know."}, {"answer": ""}], "--json")
    report = json.loads(result.stdout)
    scored, abstained, empty = report["answers"]
    assert (scored["id"], scored["faithfulness"], len(scored["claims"])) == ("a0", 1, 2)
    assert scored["risk"] < 0.1
    assert (abstained["faithfulness"], abstained["abstained"]) == (None, True)
    assert (empty["faithfulness"], empty["failure"]["kind"]) == (None, "no_claims")
    assert (report["faithfulness"]["n"], result.exit_code) == (1, 3)


def test_score_shows_an_unsupported_claim_beside_its_closest_evidence(run):
    result = run("score", [{"answer": "Returns are accepted within 90 days.\x1b[2J"}])
    assert "unsupported: Returns are accepted within 90 days." in result.stdout
    assert "in context 1: Returns are accepted within 30 days." in result.stdout
    assert "\x1b" not in result.stdout
    assert result.exit_code == 0


def test_answers_without_contexts_are_refused(run):
    with pytest.raises(InputError, match="no answer has a context"):
        run("score", [{"answer": POLICY, "contexts": []}])


def test_calibrate_reports_agreement_and_what_it_left_out(run):
    rows = [{"answer": POLICY, "faithful": label} for label in (True, True, False, None)]
    rows += [{"answer": POLICY, "contexts": [""], "faithful": False}]
    report = json.loads(run("calibrate", rows, "--json").stdout)
    assert (report["agreement"]["value"], report["kappa"]["value"]) == (0.75, 0.5)
    assert (report["unlabelled"], report["disagreements"]) == (1, ["a2"])
    assert "judge: {threshold:" in run("calibrate", rows).stdout


def test_calibrate_takes_labels_from_a_langfuse_export(run, tmp_path):
    (tmp_path / "scores.csv").write_text("name,traceId,value\nok,t0,1\nok,t1,1\nok,t2,0\nok,t3,0\n")
    rows = [{"answer": POLICY, "trace_id": f"t{at}", "contexts": [POLICY if at < 2 else ""]} for at in range(4)]
    report = json.loads(run("calibrate", rows, "--langfuse", "ok", "--export", "scores.csv", "--json").stdout)
    assert report["kappa"]["value"] == 1


@pytest.mark.parametrize(
    "server", [{"busy_every": 3, "window": 4096}, {"dialect": "openai", "refuses": ("n",), "thinking": "tags"}]
)
def test_a_named_judge_scores_every_row_over_http_and_is_asked_only_once(run, tmp_path, server):
    long = [POLICY + " The meeting was moved once more." * 600]
    rows = [{"answer": f"{POLICY} Nobody saw ghost {at}.", "contexts": long} for at in range(3)]
    with ModelServer(**server) as model:
        (tmp_path / "endpoints.yaml").write_text(json.dumps({"mine": {"url": model.url, "name": model.name}}))
        report = json.loads(run("score", rows, "--judge", "mine", "--json").stdout)
        model.reply = lambda text: "Sorry." if "ghost" in text else None
        assert json.loads(run("score", rows, "--judge", "mine", "--json").stdout) == report
        # Now it replies otherwise to the fixed request too, as other weights would.
        model.reply = lambda text: "Sorry." if "\ninput: " in text else None
        assert json.loads(run("score", rows, "--judge", "mine", "--json").stdout)["problems"]
    assert report["judge"]["kind"] == "ragas"
    assert [row["faithfulness"] for row in report["answers"]] == pytest.approx([2 / 3] * 3)
