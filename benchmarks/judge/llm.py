"""An LLM judge's agreement with people, and its cost: python -m benchmarks.judge.llm DATA [URL] [--name MODEL]

Without a URL, the local judge scores the same answers. The key is read from OPENAI_API_KEY. Each set is a seeded draw
with as many answers of each label as there are. Faithfulness agrees with a label if it is 1 for a faithful answer, and
less for another. A padded set has 32K tokens of unrelated text among its passages: ahead of the real ones for
faithfulness, which is the harder place, and behind them for the other metrics.
"""

import argparse
import json
import os
import random
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from functools import partial
from itertools import chain, zip_longest
from pathlib import Path
from statistics import correlation, fmean
from typing import Any, NamedTuple

from benchmarks.judge import data
from leadline.config.endpoints import ModelEndpoint
from leadline.judges import Llm, Setup, make_judge
from leadline.models import open_model
from leadline.models.base import Model, Reply, Request
from leadline.store.blobs import digest
from rag_eval.judges import planted
from rag_eval.judges.base import Judge, Rubric
from rag_eval.metrics import METRICS, Case, own_metric
from rag_eval.metrics.metric import from_judgement
from rag_eval.records import Answer, Context, Question
from rag_eval.score import ScoredAnswer, score

_PADDING, _PASSAGE = 128_000, 2_000
_RULE = Rubric("The reply commits to an answer. It does not say that it lacks the information to answer.")
_METRICS = METRICS | {
    "rubric": own_metric(
        "rubric", measure=from_judgement("rubric"), ask=lambda judge, case: judge.rubric(case.exchange, _RULE)[0]
    )
}
_RAGAS_ONLY = ["context_precision", "context_recall", "response_relevancy"]


class Item(NamedTuple):
    answer: Answer
    people: dict[str, float]
    """People's score, by metric. For completeness, it is how much they prefer this answer to the one before it."""
    golds: Sequence[str] = ()


class Set(NamedTuple):
    metrics: list[str]
    items: list[Item]


def _rows(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]


def _draw(items: Iterable[Item], count: int, order: Callable[[Item], float] = lambda _: 0) -> list[Item]:
    """Take from each label in turn, for as long as it has any."""
    pool = list(items)
    random.Random(0).shuffle(pool)
    by_label: dict[tuple[bool, ...], list[Item]] = {}
    for item in sorted(pool, key=order):
        by_label.setdefault(tuple(value == 1 for value in item.people.values()), []).append(item)
    return list(filter(None, chain.from_iterable(zip_longest(*by_label.values()))))[:count]


def _length(item: Item) -> int:
    return 3 * len(item.answer.answer) + sum(len(context.text or "") for context in item.answer.contexts)


def _padded(items: Sequence[Item], folder: Path, *, ahead: bool) -> list[Item]:
    text = (folder / "chroma" / "corpora" / "wikitexts.md").read_text("utf-8") + (
        folder / "chroma" / "corpora" / "state_of_the_union.md"
    ).read_text("utf-8")
    more = [Context(id=f"pad{at}", text=text[at : at + _PASSAGE]) for at in range(0, _PADDING, _PASSAGE)]
    lists = [[*more, *item.answer.contexts] if ahead else [*item.answer.contexts, *more] for item in items]
    pairs = zip(items, lists, strict=True)
    return [item._replace(answer=item.answer.model_copy(update={"contexts": each})) for item, each in pairs]


def _reply(row: Any, key: str = "response") -> Answer:
    return Answer(id="", question=row["question"], answer=row[key])


def load(folder: Path) -> dict[str, Set]:
    qa = [Item(c.answer, {"faithfulness": c.faithful}) for c in data.ragtruth(folder, "qa") if data.is_held_out(c)]
    turns = [
        Item(case.answer, {"faithfulness": case.faithful}, [row["gold"]])
        for case, row in zip(data.mtrag(folder), _rows(folder / "mtrag.jsonl"), strict=True)
        if data.is_held_out(case) and case.answer.contexts
    ]
    meme = [
        (
            row["id"][:2],
            Item(data.answer(row["answer"], row["contexts"], row["question"]), {"faithfulness": row["people"]}),
        )
        for row in _rows(folder / "memerag.jsonl")
    ]
    languages = [_draw((item for its, item in meme if its == code), 6) for code in ("en", "de", "es", "fr", "hi")]
    cited = [
        Item(c.answer, {"citation_recall": c.faithful}) for c in data.expertqa_claims(folder) if data.is_held_out(c)
    ]
    trivia = [
        Item(_reply(row), {"correctness": row["people"]}, [row["reference"], *row["other_answers"]])
        for row in _rows(folder / "evouna_tq.jsonl")
    ]
    finance = [
        Item(_reply(row), {"correctness": right, "abstention_rate": refused, "rubric": not refused}, [row["reference"]])
        for row in _rows(folder / "financebench.jsonl")
        for right, refused in [(row["judged"] == "Correct Answer", row["judged"] == "Refusal")]
    ]
    pairs = [
        Item(_reply(row, key), {"completeness": row["completeness"]}, [row["reference"]])
        for row in random.Random(0).sample(_rows(folder / "ragchecker_pairs.jsonl"), 20)
        for key in ("first", "second")
    ]
    ragtruth, mtrag, citations = _draw(qa, 30), _draw(turns, 20), _draw(cited, 30)
    # A question gives its shortest answer of each label, other than a refusal of a few words.
    longest_first = sorted((item for item in qa if len(item.answer.answer) > 99), key=_length, reverse=True)
    brief = {(item.answer.question, *item.people.values()): item for item in longest_first}
    sets = {
        "short": Set(["faithfulness", "answer_relevance"], _draw(brief.values(), 20, _length)),
        "ragtruth": Set(["faithfulness"], ragtruth),
        "mtrag": Set(["faithfulness"], mtrag),
        "memerag": Set(["faithfulness"], list(chain.from_iterable(languages))),
        "context": Set(_RAGAS_ONLY, mtrag[:6]),
        "expertqa": Set(["citation_recall", "citation_precision"], citations),
        "evouna": Set(["correctness", "answer_relevance"], _draw(trivia, 30)),
        "financebench": Set(["correctness", "abstention_rate", "rubric"], _draw(finance, 24)),
        "ragchecker": Set(["completeness"], pairs),
        "ragtruth-12": Set(["faithfulness"], ragtruth[:12]),
        "ragtruth-12 padded": Set(["faithfulness"], _padded(ragtruth[:12], folder, ahead=True)),
    }
    for name in ("context", "expertqa", "financebench"):
        sets[f"{name} padded"] = Set(sets[name].metrics, _padded(sets[name].items, folder, ahead=False))
    return sets


class Meter:
    """Counts one judge's requests. With a folder it keeps their replies, so that a rerun asks nothing."""

    def __init__(self, model: Model | None, folder: Path | None) -> None:
        self._model, self._folder = model, folder
        self.replies: list[Reply] = []

    def judge(self) -> Judge:
        return make_judge(Setup(llm=self._model and Llm(self._model, None, self._complete)))

    def _complete(self, request: Request) -> Reply:
        assert self._model
        kept = self._folder and self._folder / digest([request.prompt.texts, request.schema, request.max_tokens])
        reply = Reply(**json.loads(kept.read_text())) if kept and kept.exists() else self._model.complete(request)
        if kept:
            # Two sets may ask the same thing at once, so the file must appear whole.
            (draft := kept.with_suffix(f".{id(self)}")).write_text(json.dumps(asdict(reply)))
            draft.replace(kept)
        self.replies.append(replace(reply, text=""))
        return reply

    @property
    def tokens(self) -> int:
        return sum((reply.prompt_tokens or 0) + (reply.completion_tokens or 0) for reply in self.replies)


def _score(meter: Meter, metrics: list[str], item: Item) -> tuple[ScoredAnswer, Meter]:
    gold, *others = item.golds or [None]
    question = Question(id="", question=item.answer.question or "", answer=gold, other_answers=others)
    return score([Case(question, item.answer)], [_METRICS[name] for name in metrics], meter.judge())[0], meter


def _agreement(metric: str, items: Sequence[Item], scores: Sequence[float | None]) -> str:
    if metric == "completeness":
        pairs = zip(scores[::2], scores[1::2], items[::2], strict=True)
        gaps = [((second or 0) - (first or 0), item.people[metric]) for first, second, item in pairs]
        return f"correlation with people's preference {correlation(*zip(*gaps, strict=True)):.2f} on {len(gaps)} pairs"
    both = [(ours, item.people[metric]) for ours, item in zip(scores, items, strict=True) if ours is not None]
    good, bad = ([ours for ours, theirs in both if (theirs == 1) == wanted] for wanted in (True, False))
    auc = fmean((a > b) + (a == b) / 2 for a in good for b in bad) if good and bad else float("nan")
    return (
        f"agrees on {good.count(1) + len(bad) - bad.count(1)} of {len(both)} ({good.count(1)} of {len(good)} at 1, "
        f"{len(bad) - bad.count(1)} of {len(bad)} under), AUC {auc:.2f}, people's mean {fmean(p for _, p in both):.2f}"
    )


def _report(name: str, each: Set, results: Sequence[tuple[ScoredAnswer, Meter]]) -> None:
    requests, tokens = fmean(len(meter.replies) for _, meter in results), fmean(meter.tokens for _, meter in results)
    print(f"{name}: {len(results)} answers, {requests:.1f} requests and {tokens:,.0f} tokens each")
    for metric in each.metrics:
        scores = [scored.scores.get(metric) for scored, _ in results]
        known = [value for value in scores if value is not None]
        line = f"mean {fmean(known):.2f} of {len(known)}" if known else "not scored"
        line += f"; {_agreement(metric, each.items, scores)}" if known and metric in each.items[0].people else ""
        failures = Counter(scored.failures[metric].kind for scored, _ in results if metric in scored.failures)
        print(f"  {metric}: {line}" + (f"; failed: {dict(failures)}" if failures else ""), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("url", nargs="?")
    parser.add_argument("--name")
    parser.add_argument("--sets", nargs="+", help="default: all")
    parser.add_argument("--concurrency", type=int, default=1)
    parser.add_argument("--timeout", type=float, default=600)
    parser.add_argument("--replies", type=Path, help="a folder in which to keep the model's replies")
    given = parser.parse_args()
    key = os.environ.get("OPENAI_API_KEY")
    model = given.url and open_model(ModelEndpoint(url=given.url, name=given.name, api_key=key, timeout=given.timeout))
    meter, sets = partial(Meter, model, given.replies), load(given.data)
    with ThreadPoolExecutor(given.concurrency) as pool:
        tested = meter()
        test = pool.submit(planted.examine, tested.judge(), [item.answer for item in sets["short"].items])
        chosen = {name: sets[name] for name in given.sets or sets if model or name not in ("context", "context padded")}
        running = {n: [pool.submit(_score, meter(), s.metrics, item) for item in s.items] for n, s in chosen.items()}
        print(f"Its test: {test.result().summary}, in {len(tested.replies)} requests and {tested.tokens:,} tokens")
        print(*(f"  {each.mistake}: {each.claim}\n" for each in test.result().wrong), sep="", end="", flush=True)
        for name, futures in running.items():
            _report(name, chosen[name], [future.result() for future in futures])


if __name__ == "__main__":
    main()
