"""The options that say how a file is read, which several commands share."""

from typing import Annotated

import typer

from leadline.errors import InputError

Fields = Annotated[
    list[str] | None,
    typer.Option(
        "--field",
        metavar="NAME=PATH",
        help="Where a field is, by column or JSONPath, such as answer=$.out.text. Repeat it for each.",
    ),
]
Marker = Annotated[str | None, typer.Option(help="How the answers cite, if in a way of their own, such as '<<{id}>>'.")]
Refusals = Annotated[list[str] | None, typer.Option(help="A stock refusal of the system. Repeat it for each.")]


def parse_fields(options: list[str] | None) -> dict[str, str]:
    if wrong := next((option for option in options or [] if "=" not in option), None):
        raise InputError(f"--field {wrong}: write NAME=PATH, such as --field 'answer=$.out.text'")
    return {name.strip(): path.strip() for name, _, path in (option.partition("=") for option in options or [])}


def checked_marker(marker: str | None) -> str | None:
    from rag_eval.citations.markers.declared import compile_marker

    try:
        return marker if marker and compile_marker(marker) else None
    except ValueError as error:
        raise InputError(f"--marker: {error}") from None


def one_line(text: str, width: int = 240) -> str:
    """Return the text as one line, with nothing in it that a terminal would act on."""
    line = "".join(char if char.isprintable() else "?" for char in " ".join(text[: 4 * width].split()))
    return line if len(line) <= width else line[: width - 1] + "…"
