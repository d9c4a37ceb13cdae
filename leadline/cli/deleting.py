"""`leadline delete`, `erase` and `prune`: commands that take things out of the store."""

from typing import Annotated

import typer

from leadline.cli.service_parts import open_service
from leadline.errors import InputError


def delete(ids: Annotated[list[str], typer.Argument(help="The ids of jobs or uploads.")]) -> None:
    """Delete jobs, with their samples and inputs, or uploads."""
    from leadline.pruning.jobs import delete_job
    from leadline.pruning.uploads import delete_upload
    from leadline.store.uploads import is_upload

    db, left = open_service().db, list[str]()
    for each in ids:
        left += (delete_upload if is_upload(each) else delete_job)(db, each) or []
        typer.echo(f"{each} is deleted.")
    if left := [upload for upload in dict.fromkeys(left) if upload not in ids]:
        typer.echo(f"Uploaded files are kept for other jobs. To delete them too: leadline delete {' '.join(left)}")


def erase(monitor_id: str, answer_id: str) -> None:
    """Erase one production answer, with every copy of its text."""
    from leadline.monitors.erasing import erase_answer

    erase_answer(open_service(), monitor_id, answer_id)
    typer.echo("The answer is erased.")


def prune(
    older_than: Annotated[float, typer.Option(metavar="DAYS", help="In days.")],
    only: Annotated[
        list[str] | None, typer.Option(help="jobs, uploads, replies, deliveries, answers, alerts or runs.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count, and delete nothing.")] = False,
) -> None:
    """Delete what is old. Baselines, and all that is still in use, stay."""
    from leadline.core.shapes import suggest
    from leadline.pruning import old

    if not 0 <= older_than <= old.MOST_DAYS:
        raise InputError(f"--older-than: give a number of days from 0 to {old.MOST_DAYS:,}")
    named = [name.strip() for names in only or old.KINDS for name in names.split(",")]
    if unknown := [name for name in named if name not in old.KINDS]:
        raise InputError(f"--only: unknown kind {unknown[0]!r}: {suggest(unknown[0], old.KINDS)}")
    counts = old.prune(open_service().db, older_than, [kind for kind in old.KINDS if kind in named], dry_run=dry_run)
    typer.echo(f"{'Would delete' if dry_run else 'Deleted'} {old.describe(counts)}.")
