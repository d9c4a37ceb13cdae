"""`leadline judge`: score answers for faithfulness, and check a judge against your own labels or verdicts."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from leadline.cli.output import AsJson, echo_json
from leadline.cli.reading import Fields, Marker, Refusals, checked_marker, one_line, parse_fields
from leadline.errors import InputError

if TYPE_CHECKING:
    from rag_eval.judges.base import Judge
    from rag_eval.judges.calibration import Calibration
    from rag_eval.metrics import Case, Metric
    from rag_eval.records import Answer
    from rag_eval.score import ScoredAnswer

app = typer.Typer(help="Score answers for faithfulness, and check a judge against your labels.", no_args_is_help=True)

_Judge = Annotated[str | None, typer.Option(help="A RAGAS judge's name in endpoints.yaml. Default: the local judge.")]
_Entailment = Annotated[str | None, typer.Option(help="Another entailment model for the local judge.")]
_Threshold = Annotated[float | None, typer.Option(help="The probability at which the local judge accepts a claim.")]
_Screen = Annotated[bool, typer.Option("--screen", help="With --judge: it reads only what the local judge doubts.")]

_MOST_SHOWN = 10
_FEW_LABELS = 30
_ROWS = {
    "agreement": "Agreement",
    "kappa": "Kappa",
    "caught": "Unfaithful answers caught",
    "false_alarms": "Faithful answers flagged",
    "faithful_mean": "Faithfulness of faithful answers",
}
_RUBRIC_ROWS = {
    "agreement": "Agreement",
    "kappa": "Kappa",
    "caught": "Failing answers caught",
    "false_alarms": "Passing answers flagged",
    "passing_mean": "Score of passing answers",
}


@app.command()
def score(
    answers: Annotated[Path, typer.Argument(help="Answers with their contexts, as JSONL, JSON, CSV or xlsx.")],
    judge: _Judge = None,
    entailment: _Entailment = None,
    threshold: _Threshold = None,
    as_json: AsJson = False,
    screen: _Screen = False,
    field: Fields = None,
    marker: Marker = None,
    refusal: Refusals = None,
) -> None:
    """Check each claim of each answer against its contexts. Exits 3 if some answer could not be scored."""
    from leadline.core.stats import screened_mean
    from rag_eval.citations.style import Style
    from rag_eval.reading.answers import read_answers

    rows = list(map(Style(checked_marker(marker), refusal or []).apply, read_answers(answers, parse_fields(field))))
    opened, concurrency = _open(judge, entailment, threshold, screen)
    judgements = _judge_all(opened, rows, answers, concurrency)
    scored = [(at, each.scores["faithfulness"], each.unaudited) for at, each in enumerate(judgements) if each.scores]
    figure = screened_mean(scored)
    left_out = _left_out(judgements)
    if as_json:
        listed = list(map(_as_row, judgements))
        result = {"judge": opened.identity, "faithfulness": figure.model_dump(), **left_out, "answers": listed}
        echo_json(result)
    else:
        _print_unsupported(judgements)
        typer.echo(f"Faithfulness {_show(figure)} over {figure.n} of {len(rows)} answers")
        _print_notes(opened, left_out)
    if left_out["problems"]:
        raise typer.Exit(3)


@app.command()
def calibrate(
    labels: Annotated[Path, typer.Argument(help="Answers with their contexts and `faithful`, true or false.")],
    judge: _Judge = None,
    entailment: _Entailment = None,
    threshold: _Threshold = None,
    langfuse: Annotated[
        str | None, typer.Option(metavar="SCORE_NAME", help="Take the labels from this annotation score, by trace_id.")
    ] = None,
    export: Annotated[Path | None, typer.Option(help="With --langfuse: read a score export, not the server.")] = None,
    as_json: AsJson = False,
    screen: _Screen = False,
) -> None:
    """Report how far the judge agrees with your labels, and the threshold at which it agrees best."""
    from rag_eval.judges import calibration

    rows = _read_labels(labels, langfuse, export)
    labelled = [(answer, label) for answer, label in rows if label is not None]
    opened, concurrency = _open(judge, entailment, threshold, screen)
    judgements = _judge_all(opened, [answer for answer, _ in labelled], labels, concurrency)
    scored = [(*pair, judgement) for pair, judgement in zip(labelled, judgements, strict=True) if judgement.scores]
    left_out = {"unlabelled": len(rows) - len(labelled), **_left_out(judgements)}
    for problem in left_out["problems"]:
        typer.echo(f"{problem['count']} not scored: {problem['message']}", err=True)
    result = calibration.calibrate(
        [calibration.Labelled(judgement, label, answer.question or id(answer)) for answer, label, judgement in scored]
    )
    if min(result.current.caught.n, result.current.false_alarms.n) < _FEW_LABELS:
        left_out["warnings"].append(
            f"With under {_FEW_LABELS} labels of each kind, the threshold is only a rough guide."
        )
    if as_json:
        differing = [answer.id for answer, label, each in scored if label != (each.scores["faithfulness"] == 1)]
        body = result.model_dump()
        body = {"judge": opened.identity, **body.pop("current"), **body, **left_out, "disagreements": differing}
        echo_json(body)
    else:
        _print_calibration(result)
        _print_notes(opened, left_out)


def _open(judge: str | None, entailment: str | None, threshold: float | None, screen: bool) -> "tuple[Judge, int]":
    from leadline.config.endpoints import LocalJudgeSpec
    from leadline.judges import command_judge

    if judge and (entailment or threshold is not None):
        raise InputError("--entailment and --threshold are settings of the local judge; leave them or --judge out")
    if threshold is not None and not 0 < threshold < 1:
        raise InputError(f"--threshold: {threshold} is not a probability; give a number between 0 and 1")
    if screen and not judge:
        raise InputError("--screen saves an LLM judge's tokens; name one with --judge")
    return command_judge(judge, LocalJudgeSpec(entailment=entailment, threshold=threshold), screen)


def _read_labels(labels: Path, score_name: str | None, export: Path | None) -> "list[tuple[Answer, bool | None]]":
    from leadline.config.settings import LangfuseSettings
    from leadline.tracing.sinks.langfuse import fetch_annotations
    from rag_eval.judges.labels import label_from_scores, read_labelled
    from rag_eval.reading.answers import read_answers
    from rag_eval.reading.rows import read_rows

    if score_name is None:
        if export:
            raise InputError("--export: name the score to read from it with --langfuse SCORE_NAME")
        return read_labelled(labels)
    answers = read_answers(labels)
    scores = [row.fields for row in read_rows(export)] if export else fetch_annotations(score_name, LangfuseSettings())
    return label_from_scores(answers, scores, score_name)


def _judge_all(judge: "Judge", answers: "list[Answer]", path: Path, concurrency: int) -> "list[ScoredAnswer]":
    from rag_eval.metrics import METRICS, Case

    if answers and not any(context.text is not None for answer in answers for context in answer.contexts):
        raise InputError(f"{path}: no answer has a context with text; add the retrieved passages as `contexts`")
    return _score_all(list(map(Case.unlabelled, answers)), METRICS["faithfulness"], judge, concurrency)


def _as_row(judgement: "ScoredAnswer") -> dict[str, Any]:
    failure = judgement.failures.get("faithfulness")
    return {
        "id": judgement.answer.id,
        "faithfulness": judgement.scores.get("faithfulness"),
        "risk": judgement.risk,
        "abstained": judgement.abstained,
        "failure": failure and failure.model_dump(),
        "claims": [claim.model_dump() for claim in judgement.claims],
        "sentences": [sentence.model_dump() for sentence in judgement.sentences],
    }


def _left_out(judgements: "list[ScoredAnswer]") -> dict[str, Any]:
    failures = [failure for each in judgements for failure in each.failures.values()]
    messages = {failure.kind: failure.message for failure in reversed(failures)}
    counts = Counter(failure.kind for failure in failures)
    return {
        "abstained": sum(each.abstained for each in judgements),
        "problems": [{"kind": kind, "count": count, "message": messages[kind]} for kind, count in counts.items()],
        "warnings": list(dict.fromkeys(warning for each in judgements for warning in each.warnings)),
    }


def _print_unsupported(judgements: "list[ScoredAnswer]") -> None:
    flagged = [each for each in judgements if each.scores.get("faithfulness", 1) < 1]
    flagged.sort(key=lambda each: (each.scores["faithfulness"], -(each.risk or 0)))
    for judgement in flagged[:_MOST_SHOWN]:
        answer = judgement.answer
        typer.echo(f"{one_line(answer.id)}: faithfulness {judgement.scores['faithfulness']:.2f}")
        texts = {context.id: context.text or "" for context in answer.contexts}
        for claim in (claim for claim in judgement.claims if not claim.supported):
            typer.echo(f"  unsupported: {one_line(claim.text)}\n    {one_line(claim.reason or '')}")
            if at := claim.evidence:
                typer.echo(
                    f"    closest, in context {one_line(at.context)}: {one_line(texts[at.context][at.start : at.end])}"
                )
        typer.echo()
    if len(flagged) > _MOST_SHOWN:
        typer.echo(f"{len(flagged) - _MOST_SHOWN} more answers have unsupported claims; --json lists them all.\n")


def _print_calibration(result: "Calibration") -> None:
    now, then = result.current, result.suggested
    typer.echo(f"{now.false_alarms.n} faithful and {now.caught.n} unfaithful answers. AUC {_show(result.auc)}\n")
    typer.echo(f"{'':34}{'As it is set':24}At a fitted threshold (cross-validated)")
    for field, title in _ROWS.items():
        typer.echo(f"{title:34}{_show(getattr(now, field)):24}{_show(getattr(then, field))}")
    if result.threshold_on == "claim_probability":
        typer.echo(f"\nBest threshold: {result.threshold:g}. In a job, `judge: {{threshold: {result.threshold:g}}}`.")
    else:
        typer.echo(
            f"\nBest threshold: read an answer as unfaithful when its faithfulness is under {result.threshold:g}."
        )
    if then.kappa.value <= now.kappa.value:
        typer.echo("It did no better on answers that it was not fitted on, so keep the present setting.")
    typer.echo("Keep `gate.faithfulness` below the faithfulness of faithful answers, or a perfect system will fail.")


def _print_notes(judge: "Judge", left_out: dict[str, Any]) -> None:
    typer.echo(f"Judge: {judge.label}")
    for name, words in (("unlabelled", "with no label"), ("abstained", "refused")):
        if left_out.get(name):
            typer.echo(f"Left out: {left_out[name]} {words}")
    for problem in left_out["problems"]:
        typer.echo(f"Left out: {problem['count']} not scored. {one_line(problem['message'])}")
    for warning in left_out["warnings"]:
        typer.echo(f"Warning: {warning}")


def _show(figure: Any) -> str:
    return "not measured" if figure.value is None else f"{figure.value:.2f} ({figure.low:.2f} to {figure.high:.2f})"


@app.command()
def calibrate_rubric(
    labels: Annotated[Path, typer.Argument(help="Answers, each with your verdict: pass or fail, true or false.")],
    rubric: Annotated[str, typer.Option(help="The rule, as the check has it.")],
    judge: Annotated[str, typer.Option(help="The judge's name in endpoints.yaml.")],
    label: Annotated[str, typer.Option(help="The field that holds your verdict.")] = "label",
    with_contexts: Annotated[bool, typer.Option("--with-contexts", help="Show the judge what was retrieved.")] = False,
    as_json: AsJson = False,
) -> None:
    """Report how far the judge agrees with your verdicts under a rubric, and its reasons where it does not."""
    from leadline.checks import rubric_metric
    from leadline.judges import command_judge
    from rag_eval.checks import compare_verdicts, read_verdicts
    from rag_eval.judges.base import Rubric

    cases, verdicts = zip(*read_verdicts(labels, label), strict=True)
    check = rubric_metric("rubric", Rubric(rubric, with_contexts))
    scored = _score_all(cases, check, *command_judge(judge))
    failures = Counter(failure.message for each in scored for failure in each.failures.values())
    for message, count in failures.most_common(_MOST_SHOWN):
        typer.echo(f"{count} not scored: {one_line(message)}", err=True)
    report = compare_verdicts(check.name, list(zip(scored, verdicts, strict=True))) | {"not_scored": failures.total()}
    if as_json:
        echo_json(report)
    else:
        _print_rubric(report)


def _score_all(cases: "Sequence[Case]", metric: "Metric", judge: "Judge", concurrency: int) -> "list[ScoredAnswer]":
    """Score several answers at once, and show the progress on a terminal."""
    from rich.console import Console
    from rich.progress import track

    from rag_eval.score import score

    console = Console(stderr=True)
    with ThreadPoolExecutor(concurrency) as pool:
        done = pool.map(lambda case: score([case], [metric], judge)[0], cases)
        try:
            return list(
                track(done, "Judging", len(cases), console=console, transient=True, disable=not console.is_terminal)
            )
        finally:
            pool.shutdown(cancel_futures=True)


def _print_rubric(report: dict[str, Any]) -> None:
    for key, title in _RUBRIC_ROWS.items():
        figure = report[key]
        typer.echo(f"{title:26}{figure['value']:.2f} ({figure['low']:.2f} to {figure['high']:.2f}, n={figure['n']})")
    for each in report["disagreements"][:_MOST_SHOWN]:
        typer.echo(one_line(f"{each['id']}: you said {each['label']}; the judge: {each['reason']}"))
    typer.echo("Keep the check's `min` below the score of passing answers, or a perfect system will fail.")
