"""`leadline ruler`: RULER's prompts and data, without a model."""

import json
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from leadline.errors import InputError

if TYPE_CHECKING:
    from ruler import Sample, Task

app = typer.Typer(help="Make RULER's prompts, and fetch RULERv2's data.", no_args_is_help=True)


@app.command()
def generate(
    tokenizer: Annotated[str, typer.Option(help="A Hugging Face model, or a folder with its tokenizer.json.")],
    length: Annotated[list[str], typer.Option(help="In tokens, such as 32K. May be repeated.")],
    suite: Annotated[str | None, typer.Option(help="quick (the default), v1 or v2.")] = None,
    task: Annotated[
        list[str] | None, typer.Option(help="Instead of a suite: a name, or '{task: vt, hops: 8}'. May be repeated.")
    ] = None,
    samples: Annotated[int, typer.Option(min=1, help="For each task and length.")] = 20,
    seed: int = 42,
    prefix: Annotated[
        str | None, typer.Option(help="prefill, base, in-user or none. By default prefill, or base for a base model.")
    ] = None,
    data: Annotated[Path | None, typer.Option(help="RULERv2's data, if not in the default folder.")] = None,
) -> None:
    """Write samples to standard output as JSON Lines."""
    from rich.console import Console
    from rich.progress import Progress

    import ruler
    from ruler.tokenizer import load_tokenizer

    tasks, lengths = _tasks(suite, task), _lengths(length)
    counter = load_tokenizer(tokenizer)
    mode = prefix or ("prefill" if counter.has_chat_template else "base")
    options = ruler.Options(seed=seed, prefix=mode, data_dir=data)  # type: ignore[arg-type]  # Options checks it.
    cells = [(chosen, tokens) for tokens in lengths for chosen in tasks]
    # A length that is too short for any task fails before the first line is written.
    for chosen, tokens in cells:
        ruler.make_sample(chosen, tokens, 0, counter, options)
    with Progress(console=Console(stderr=True), redirect_stdout=False, disable=sys.stdout.isatty()) as progress:
        bar = progress.add_task("Generating", total=len(cells) * samples)
        for chosen, tokens in cells:
            substitutes = ruler.provenance([chosen], options)["substitutes"]
            for index in range(samples):
                sample = ruler.make_sample(chosen, tokens, index, counter, options)
                row = {"task": chosen.name, "length": tokens, "index": index, "prefix_mode": mode}
                print(json.dumps(row | _fields(sample, substitutes)))
                progress.advance(bar)


@app.command()
def fetch(
    to: Annotated[
        Path | None, typer.Option(help="By default LEADLINE_RULER_DATA, else leadline/ruler in the user's cache.")
    ] = None,
    source: Annotated[
        Path | None, typer.Option("--from", help="Use no network: a folder of the makers' files, or an earlier fetch.")
    ] = None,
    substitute_mmlu: Annotated[
        Path | None, typer.Option(help="JSON Lines of question, choices and answer, in place of MMLU.")
    ] = None,
    substitute_hotpotqa: Annotated[
        bool, typer.Option("--substitute-hotpotqa", help="Use HotpotQA's dev documents in place of its training ones.")
    ] = False,
) -> None:
    """Get RULERv2's prompts and data from their makers. Results made with a substitute are labelled so."""
    from ruler import fetching
    from ruler.sources.v2 import data_folder

    manifest = fetching.fetch(to, source, substitute_mmlu, substitute_hotpotqa, partial(typer.echo, err=True))
    print(f"RULERv2's data is in {data_folder(to)}")
    for label in dict.fromkeys(entry.substitute for entry in manifest.values() if entry.substitute):
        print(f"Substitute: {label}")


def _tasks(suite: str | None, entries: list[str] | None) -> list["Task"]:
    import ruler
    from leadline.config.userfiles import parse_yaml
    from leadline.core.shapes import suggest

    if suite and entries:
        raise InputError("--suite and --task both choose the tasks; give one of them")
    if suite and suite not in ruler.SUITES:
        raise InputError(f"--suite: there is no suite {suite!r}; {suggest(suite, ruler.SUITES)}")
    try:
        names = entries or ruler.SUITES[suite or "quick"]
        tasks: list[Any] = [parse_yaml(name.encode()) if name.startswith("{") else name for name in names]
    except InputError as error:
        raise InputError("--task: write a name, or a mapping such as '{task: vt, hops: 8}'") from error
    return [ruler.resolve_task(task) for task in tasks]


def _lengths(values: list[str]) -> list[int]:
    from leadline.core.shapes import parse_length

    try:
        return [parse_length(value) for value in values]
    except ValueError as error:
        raise InputError(f"--length: {error}") from error


def _fields(sample: "Sample", substitutes: list[str]) -> dict[str, object]:
    return {
        "prompt": sample.text,
        "prefill": "".join(message["content"] for message in sample.prompt.messages[1:]) or None,
        "references": sample.references,
        "depths": sample.depths,
        "evidence": sample.evidence,
        "prompt_tokens": sample.prompt_tokens,
        "max_tokens": sample.max_tokens,
        "digest": sample.digest,
        "substitutes": [*substitutes, *sample.substitutes],
    }
