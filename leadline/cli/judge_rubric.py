"""`leadline judge calibrate-rubric`: how far a judge's reading of a rubric agrees with yours."""

import json
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from leadline.cli.reading import one_line

if TYPE_CHECKING:
    from rag_eval.judges.base import Judge
    from rag_eval.metrics import Case, Metric
    from rag_eval.score import ScoredAnswer

_MOST_SHOWN = 10
_ROWS = {
    "agreement": "Agreement",
    "kappa": "Kappa",
    "caught": "Failing answers caught",
    "false_alarms": "Passing answers flagged",
    "passing_mean": "Score of passing answers",
}


def calibrate_rubric(
    labels: Annotated[Path, typer.Argument(help="Answers, each with your verdict: pass or fail, true or false.")],
    rubric: Annotated[str, typer.Option(help="The rule, as the check has it.")],
    judge: Annotated[str, typer.Option(help="The judge's name in endpoints.yaml.")],
    label: Annotated[str, typer.Option(help="The field that holds your verdict.")] = "label",
    with_contexts: Annotated[bool, typer.Option("--with-contexts", help="Show the judge what was retrieved.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Report how far the judge agrees with your verdicts under a rubric, and its reasons where it does not."""
    from leadline.checks import rubric_metric
    from leadline.judges import command_judge
    from rag_eval.checks.calibration import compare_verdicts, read_verdicts
    from rag_eval.judges.base import Rubric

    cases, verdicts = zip(*read_verdicts(labels, label), strict=True)
    check = rubric_metric("rubric", Rubric(rubric, with_contexts))
    scored = score_all(cases, check, *command_judge(judge))
    failures = Counter(failure.message for each in scored for failure in each.failures.values())
    for message, count in failures.most_common(_MOST_SHOWN):
        typer.echo(f"{count} not scored: {one_line(message)}", err=True)
    report = compare_verdicts(check.name, list(zip(scored, verdicts, strict=True))) | {"not_scored": failures.total()}
    if as_json:
        typer.echo(json.dumps(report, indent=2))
    else:
        _print(report)


def score_all(cases: "Sequence[Case]", metric: "Metric", judge: "Judge", concurrency: int) -> "list[ScoredAnswer]":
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


def _print(report: dict[str, Any]) -> None:
    for key, title in _ROWS.items():
        figure = report[key]
        typer.echo(f"{title:26}{figure['value']:.2f} ({figure['low']:.2f} to {figure['high']:.2f}, n={figure['n']})")
    for each in report["disagreements"][:_MOST_SHOWN]:
        typer.echo(one_line(f"{each['id']}: you said {each['label']}; the judge: {each['reason']}"))
    typer.echo("Keep the check's `min` below the score of passing answers, or a perfect system will fail.")
