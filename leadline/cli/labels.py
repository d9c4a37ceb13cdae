"""`leadline labels`: people's labels on a finished job's answers."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from leadline.cli.output import AsJson, JobId, Output, check_writable, with_output
from leadline.cli.service_parts import open_service
from leadline.errors import InputError

if TYPE_CHECKING:
    from leadline.config.settings import Settings
    from leadline.labels.kinds import LabelSpec, Source
    from leadline.labels.pool import Pool

app = typer.Typer(help="Overrule the judge with people's labels, and sum a job up again.", no_args_is_help=True)
_Word = Annotated[Literal["yes", "no", "unsure"] | None, typer.Option(help="`unsure` lets the judge's score stand.")]
_Score = Annotated[str | None, typer.Option(metavar="SCORE_NAME", help="The annotation score that stands for it.")]
_Draw = Annotated[int | None, typer.Option(min=10, max=5000, help="Audit this many answers, in place of rag.audit.")]


@app.command("set")
def set_label(
    job_id: JobId,
    answer: Annotated[str, typer.Argument(help="The question's id, or the sample's key.")],
    faithful: _Word = None,
    correct: _Word = None,
    refused: _Word = None,
) -> None:
    """Label one answer."""
    from leadline.core.shapes import parse
    from leadline.labels.kinds import LabelSpec

    words = {"faithful": faithful, "correct": correct, "refused": refused}
    values = {name: word if word == "unsure" else word == "yes" for name, word in words.items() if word}
    spec = parse(LabelSpec, {"id": answer} | values)
    _give(job_id, "command", lambda _pool, _settings: [spec])


@app.command("import")
def import_labels(
    job_id: JobId, file: Annotated[Path, typer.Argument(help="Rows with `id` or `key`, and one or more labels.")]
) -> None:
    """Take labels from a file, such as one that `export` wrote."""
    from leadline.labels.importing import read_label_file

    specs = read_label_file(file)
    _give(job_id, "command", lambda _pool, _settings: specs)


@app.command()
def pull(job_id: JobId, faithful: _Score = None, correct: _Score = None, refused: _Score = None) -> None:
    """Take labels from Langfuse's annotations on the answers' traces."""
    from leadline.core.shapes import parse
    from leadline.labels.importing import AnnotationNames, read_annotations

    names = parse(AnnotationNames, {"faithful": faithful, "correct": correct, "refused": refused})
    _give(job_id, "langfuse", lambda pool, settings: read_annotations(pool, names, settings.langfuse))


@app.command()
def export(
    job_id: JobId,
    file: Annotated[Path, typer.Argument(help="A CSV file to write.")],
    failing: Annotated[bool, typer.Option("--failing", help="The failing answers, not the audit's draw.")] = False,
    refusals: Annotated[bool, typer.Option("--refusals", help="The answers that were taken for refusals.")] = False,
    draw: _Draw = None,
) -> None:
    """Write the answers that wait for a label to a sheet, without the judge's opinion."""
    from leadline.engine.jobs.labels import job_pool
    from leadline.engine.jobs.samples import view_sample
    from leadline.engine.jobs.views import get_job
    from leadline.labels.pool import Review
    from leadline.reports.sheets import label_sheet

    if file.exists() or file.suffix.lower() != ".csv":
        raise InputError(f"{file}: name a new file that ends in .csv")
    if failing and refusals:
        raise InputError("Give either --failing or --refusals, and write a sheet for each")
    check_writable("FILE", file)
    db = open_service().db
    pool = job_pool(db, job_id, draw)
    if not (failing or refusals or pool.draw):
        raise InputError(f"{job_id} has no rag.audit; pass --draw 60 here and to `labels apply`, or --failing")
    with db.read() as session:
        review = Review.of(session, pool, "failing" if failing else "refusals" if refusals else "audit")
        job, keys = get_job(session, job_id), [item.key for item in review.items if not review.is_done(item)]
        answers = ((key, view_sample(session, job, key).scored) for key in keys)
        file.write_bytes(label_sheet((key, scored) for key, scored in answers if scored))
    typer.echo(f"Answers to label: {len(keys):,}. Write yes, no or unsure, then run `leadline labels import`.")


@app.command()
@with_output
def apply(job_id: JobId, output: Output, draw: _Draw = None) -> None:
    """Sum a finished job up again with the labels that stand. Its earlier result is kept."""
    from leadline.cli.foreground import restart
    from leadline.engine.jobs.labels import relabel

    change = relabel(open_service().db, job_id, draw)
    restart(change.whole_id, lambda session, job_id, foreground: change.apply(session, foreground=foreground), output)


@app.command()
def earlier(
    job_id: JobId,
    number: Annotated[int, typer.Argument(min=1, max=10**6, help="1 is the first.")] = 1,
    as_json: AsJson = False,
) -> None:
    """Show a job's result from before it was summed up again."""
    from leadline.engine.jobs.labels import earlier_result

    with open_service().db.read() as session:
        Output(as_json, full=True).show(earlier_result(session, job_id, number, scores=as_json))


def _give(job_id: str, source: "Source", read: Callable[["Pool", "Settings"], Sequence["LabelSpec"]]) -> None:
    from leadline.engine.jobs.labels import job_pool

    service = open_service()
    pool = job_pool(service.db, job_id)
    specs = read(pool, service.settings)
    with service.db.write() as session:
        kept = pool.give(session, specs, source, None)
    typer.echo(f"Labels kept: {len(kept):,}. Later jobs use them; for this one, run: leadline labels apply {job_id}")
