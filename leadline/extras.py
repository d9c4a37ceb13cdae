"""The extras of `leadline-core`, and the one line that says which is missing."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import NamedTuple

from leadline.errors import InputError


class Extra(NamedTuple):
    purpose: str
    modules: tuple[str, ...]
    instead: str = ""


EXTRAS = {
    "judge": Extra(
        "The local judge, or a local model,",
        ("torch", "transformers", "lingua"),
        "; to score with no judge, set rag.metrics to [citations]",
    ),
    "embeddings": Extra("Embedding text", ("sentence_transformers",), "; the pipeline's `retriever: bm25` needs none"),
    "ragas": Extra("A RAGAS judge", ("ragas",)),
    "documents": Extra(
        "Reading PDF, Word, HTML, Excel or Parquet", ("bs4", "mammoth", "pyarrow", "pypdfium2", "python_calamine")
    ),
    "ruler": Extra("RULER's data", ("long_context_eval", "english_words", "pyarrow", "wonderwords")),
    "langfuse": Extra("Tracing (LANGFUSE_* or LEADLINE_OTLP_* is set)", ("langfuse", "opentelemetry")),
    "tiktoken": Extra("A tokenizer of tiktoken's", ("tiktoken",)),
    "postgres": Extra("PostgreSQL", ("psycopg",)),
}


class MissingExtraError(InputError):
    """The message names the extra to install."""

    def __init__(self, name: str) -> None:
        extra = EXTRAS[name]
        super().__init__(f"{extra.purpose} needs an extra: pip install 'leadline-core[{name}]'{extra.instead}")


def has_extra(name: str) -> bool:
    return all(find_spec(module) for module in EXTRAS[name].modules)


def require_extra(name: str) -> None:
    """Check, without importing it, for an extra that a job would otherwise miss only once it is running."""
    if not has_extra(name):
        raise MissingExtraError(name)


@contextmanager
def naming_extras() -> Iterator[None]:
    """Turn the failed import of an extra's module into a `MissingExtraError`."""
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        for name, extra in EXTRAS.items():
            if package in extra.modules:
                raise MissingExtraError(name) from None
        raise
