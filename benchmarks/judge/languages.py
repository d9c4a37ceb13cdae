"""Tries the local judge on German and Chinese, with XQuAD's translations: python -m benchmarks.judge.languages DATA

Within a language, a faithful answer is the sentence that holds a question's gold answer, behind a phrase that names
its source. An unfaithful one has there the gold answer of another question, on the same paragraph or another.
Across languages, the answer is a sentence of the paragraph's translation, or of another of the article's.
"""

import argparse
import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.judge.data import answer
from rag_eval.judges.local import LocalJudge
from rag_eval.metrics import METRICS, Case
from rag_eval.records import Answer
from rag_eval.score import score
from rag_eval.text.sentences import split_sentences

_OPENINGS = {"de": "Den Quellen zufolge gilt: ", "zh": "根据以上资料，"}


def _paragraphs(folder: Path, language: str) -> list[Any]:
    articles = json.loads((folder / "xquad" / f"xquad.{language}.json").read_text("utf-8"))["data"]
    return [[article["paragraphs"][at] for at in (-1, 0)] for article in articles]


def _within(articles: list[Any], opening: str, swap_from: int) -> Iterator[list[Answer]]:
    for pair in articles:
        text, asked = pair[0]["context"], pair[0]["qas"][0]
        right, at = asked["answers"][0]["text"], asked["answers"][0]["answer_start"]
        sentence = next((text[start:end] for start, end in split_sentences(text) if start <= at < end), "")
        golds = (each["answers"][0]["text"] for each in pair[swap_from]["qas"])
        if right in sentence and (wrong := [gold for gold in golds if gold not in sentence]):
            said = (sentence, sentence.replace(right, wrong[0]))
            yield [answer(opening + each, [text], asked["question"]) for each in said]


def _across(articles: list[Any], english: list[Any]) -> Iterator[list[Answer]]:
    for pair, (source, _) in zip(articles, english, strict=True):
        texts = [each["context"] for each in pair]
        sentences = [text[slice(*random.Random(0).choice(split_sentences(text)))] for text in texts]
        yield [answer(sentence, [source["context"]]) for sentence in sentences]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--pairs", type=int, default=48)
    options, judge = parser.parse_args(), LocalJudge()
    for language, opening in _OPENINGS.items():
        articles, english = (_paragraphs(options.data, each) for each in (language, "en"))
        kinds = {
            "a phrase from the same paragraph": _within(articles, opening, 0),
            "a phrase from another": _within(articles, opening, 1),
            "English sources": _across(articles, english),
        }
        for name, pairs in kinds.items():
            judged = [
                score(map(Case.unlabelled, pair), [METRICS["faithfulness"]], judge)
                for pair in list(pairs)[: options.pairs]
            ]
            right, wrong = ([pair[side].scores.get("faithfulness") for pair in judged] for side in (0, 1))
            caught = sum(each is not None and each < 1 for each in wrong)
            print(
                f"{language}, {name}, {len(judged)} pairs: {right.count(1)} faithful passed, "
                f"{caught} unfaithful caught, {(right + wrong).count(None)} unmeasured",
                flush=True,
            )


if __name__ == "__main__":
    main()
