"""What a job asks an LLM judge about an answer with 128K tokens of passages: python -m benchmarks.judge.cost DATA

The answers are five of MTRAG's, or two for the unsound case, with a gold answer and a citation added to each sentence.
Unrelated text pads their passages. A stand-in replies: it supports every claim but the one that makes an answer
unsound. Every default metric is scored, and tokens are counted in SmolLM2's vocabulary, replies included.
"""

import json
import re
import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

from rag_eval.judges.llm import METRICS as JUDGED
from rag_eval.judges.llm import Asker, LlmJudge, cost
from rag_eval.judges.llm.passages import size_of
from rag_eval.metrics import METRICS, Case
from rag_eval.records import Answer, Context, Question
from rag_eval.score import score
from ruler.tokenizer import load_tokenizer
from tests.standins import judge

_LENGTH, _MOST_TOKENS, _MOST_REQUESTS, _MOST_TIMES = 128 * 1024, 30_000, 12, 1.3
_INVENTED = "Every visitor also receives a free umbrella"
_ASKED = [metric for name, metric in METRICS.items() if name in JUDGED or (metric.ask and metric.in_jobs)]


def _cases(folder: Path, padding: str, count: int, is_sound: bool) -> Iterator[Case]:
    rows = map(json.loads, filter(None, (folder / "mtrag.jsonl").read_text("utf-8").split("\n")))
    for row in [row for row in rows if row["contexts"] and row["rating"] == 4][:50:10]:
        text = "\n".join(row["contexts"]) + padding
        parts = [text[at * len(text) // count : (at + 1) * len(text) // count] for at in range(count)]
        said = re.sub(r"\.(?= |$)", " [1].", row["answer"] + ("" if is_sound else f" {_INVENTED}."))
        contexts = [Context(id=str(at), text=part) for at, part in enumerate(parts, 1)]
        yield Case(
            Question(id="", question=row["question"], answer=row["gold"]), Answer(id="", answer=said, contexts=contexts)
        )


def _texts(case: Case, window: int | None) -> list[str]:
    """Score the case, and return each request with its reply."""
    texts = []

    def ask(prompt: str, *_: Any) -> tuple[str, bool]:
        reply = json.loads(judge.reply(prompt))
        for each in reply.get("statements", ()):
            if isinstance(each, dict):
                each["verdict"] = int(_INVENTED not in each["statement"])
        texts.append(prompt + json.dumps(reply))
        return json.dumps(reply), False

    [scored] = score([case], _ASKED, LlmJudge(Asker(ask, "stand-in", window), lambda some: [[1.0]] * len(some)))
    assert not scored.failures
    return texts


def main() -> int:
    folder, tokenizer = Path(sys.argv[1]), load_tokenizer("HuggingFaceTB/SmolLM2-135M-Instruct")
    padding = "".join(
        (folder / "chroma" / "corpora" / f"{name}.md").read_text("utf-8") for name in ("wikitexts", "pubmed")
    )
    padding = padding[: len(padding) * _LENGTH // tokenizer.count([padding])[0]]
    missed = False
    for (count, window), is_sound in product([(256, None), (1, None), (256, 32 * 1024)], (True, False)):
        cases = list(_cases(folder, padding, count, is_sound))[: 5 if is_sound else 2]
        asked = [_texts(case, window) for case in cases]
        tokens, whole = [sum(tokenizer.count(each)) for each in asked], tokenizer.count(cases[0].exchange.passages)
        sizes = [
            cost.Sizes(
                *(size_of(*some) / cost.BYTES_A_TOKEN for some in ([c.answer.answer], c.golds, c.exchange.passages)),
                count,
            )
            for c in cases
        ]
        forecast = fmean(
            sum(sum(each[1:]) for each in cost.answer_costs(s, JUDGED, [], 5, is_sound=is_sound)) for s in sizes
        )
        requests, times = max(map(len, asked)), max(tokens) / sum(whole)
        missed |= (max(tokens) >= _MOST_TOKENS or requests >= _MOST_REQUESTS) if is_sound else times > _MOST_TIMES
        print(
            f"{count} passages, window {window}, {'sound' if is_sound else 'unsound'}: at most {requests} requests and "
            f"{max(tokens):,} tokens, {times:.2f} times its text; mean {fmean(tokens):,.0f}, forecast {forecast:,.0f}"
        )
    return missed


if __name__ == "__main__":
    sys.exit(main())
