"""Speed and accuracy of the checks that need no judge: python -m benchmarks.citations [DATA_FOLDER]."""

import json
import random
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from rag_eval.citations.check import check_citations
from rag_eval.metrics import JOB_METRICS, Case
from rag_eval.records import Answer, Context, Question, Span
from rag_eval.score import score
from rag_eval.text.refusals import is_plain_refusal
from rag_eval.text.sentences import split_sentences
from rag_eval.text.word_match import compare_with_gold
from tests.simulations.cited_answers import expertqa, quotesum

TARGET = 2000


def _rows(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line.strip()]


def _show_data(folder):
    for name, read in (("ExpertQA", expertqa), ("QuoteSum", quotesum)):
        reports = [(answer, check_citations(answer)) for answer in read(folder)]
        found = [(answer, citation) for answer, report in reports for citation in report.citations]
        print(f"{name}: {len(reports)} answers, {dict(Counter(citation.outcome for _, citation in found))}")
        for answer, citation in found:
            if citation.is_miss:
                nearest = citation.nearest and citation.nearest.text
                print(f"  {answer.id} [{citation.context}] {citation.quote!r}\n    nearest: {nearest!r}")
        beside = [quote.outcome for _, report in reports for quote in report.prose_quotes if quote.context]
        if beside:
            print(f"  words in quotation marks straight before a marker: {dict(Counter(beside))}")


def _show_refusals(folder):
    rows = [row for path in sorted((folder / "ragtruth").glob("*.jsonl")) for row in _rows(path)]
    texts = [each["response"] for row in rows for each in row.get("responses", ())] + [
        a.answer for a in expertqa(folder)
    ]
    declined = [text for text in texts if is_plain_refusal(text)]
    print(f"RAGTruth and ExpertQA: {len(declined)} of {len(texts):,} answers are on the short list of refusals")
    for text in declined:
        print(f"  {text[:150]!r}")


def _show_correctness(folder):
    """The sentence that holds the gold span plays a right answer; another from its paragraph, a wrong one."""
    for language in ("en", "de", "zh"):
        articles = json.loads((folder / "xquad" / f"xquad.{language}.json").read_text(encoding="utf-8"))["data"]
        right, wrong, declined = [], [], []
        for paragraph in (paragraph for article in articles for paragraph in article["paragraphs"]):
            text = paragraph["context"]
            spans = split_sentences(text)
            declined += [is_plain_refusal(text[start:end]) for start, end in spans]
            for question in paragraph["qas"]:
                gold, at = question["answers"][0]["text"], question["answers"][0]["answer_start"]
                holding = " ".join(text[start:end] for start, end in spans if start < at + len(gold) and at < end)
                others = [text[a:b] for a, b in spans if gold not in text[a:b] and text[a:b] not in holding]
                right.append(_passes(holding, gold, question["question"]))
                wrong += [_passes(other, gold, question["question"]) for other in others[:1]]
        print(
            f"XQuAD {language}: correctness is 0.5 or more for {sum(right):,} of {len(right):,} right sentences and "
            f"{sum(wrong)} of {len(wrong):,} wrong ones; {sum(declined)} of {len(declined):,} sentences refuse"
        )


def _passes(answer, gold, question):
    return compare_with_gold(answer, [gold], question).get("correctness", 0) >= 0.5


def _prose(rng, length):
    vocabulary = ["".join(rng.choices("etaoinshrdlcumwfgypb", k=rng.randint(2, 9))) for _ in range(3000)]
    weights = [1 / rank for rank in range(1, len(vocabulary) + 1)]
    words = rng.choices(vocabulary, weights, k=length // 4)
    sentences = (" ".join(words[at : at + 16]).capitalize() for at in range(0, len(words), 16))
    return (". ".join(sentences) + ".")[:length]


def _quote(rng, text, change):
    words = text[(at := rng.randrange(len(text) - 200)) : at + 200].split()[1:11]
    return change(" ".join(words))


def _changed(quote):
    words = quote.split()
    return " ".join([*words[:5], "never", *words[6:]])


def _shortened(quote):
    words = quote.split()
    return " ".join([*words[:4], "...", *words[6:]])


def _mixed(rng):
    return lambda quote: rng.choices([str, _shortened, _changed], [80, 15, 5])[0](quote)


def _answers(rng, prose, count, length, change: Callable[[str], str] | None):
    """Three sentences, each with a citation of one of five contexts."""
    for number in range(count):
        texts = [prose[(at := rng.randrange(len(prose) - length)) : at + length] for _ in range(5)]
        sentences = []
        for cited in rng.sample(range(5), 3):
            marker = f'[{cited + 1}: "{_quote(rng, texts[cited], change)}"]' if change else f"[{cited + 1}]"
            sentences.append(f"{_quote(rng, prose, str.capitalize)} {marker}.")
        contexts = [Context(id=str(n), text=text) for n, text in enumerate(texts, 1)]
        yield Answer(id=str(number), answer=" ".join(sentences), contexts=contexts)


def _seconds(answers):
    started = time.process_time()
    for answer in answers:
        check_citations(answer)
    return time.process_time() - started


def _show_speed():
    rng = random.Random(0)
    prose = _prose(rng, 1_000_000)
    mixes = {
        "pointers": None,
        "exact quotes": str,
        "80% exact, 15% ellipsis, 5% misses": _mixed(rng),
        "all in another case and spacing": lambda quote: quote.upper().replace(" ", "  "),
        "all with an ellipsis": _shortened,
        "all misses": _changed,
    }
    print(f"Answers a second of CPU time, at 5 contexts of 1,000 characters and 3 citations (target {TARGET:,}):")
    for name, change in mixes.items():
        answers = list(_answers(rng, prose, 500, 1000, change))
        print(f"  {name:<40} {len(answers) / min(_seconds(answers) for _ in range(3)):8,.0f}")
    print("Seconds for one answer, by the size of its contexts (4 characters a token):")
    for tokens in (10_000, 100_000, 1_000_000):
        answers = {name: list(_answers(rng, prose, 1, tokens * 4 // 5, mixes[name])) for name in list(mixes)[-2:]}
        print(f"  {tokens:>9,} tokens  " + "  ".join(f"{name} {_seconds(each):.3f}" for name, each in answers.items()))


def _show_long_answers():
    """Score by every metric that needs no model, over 128K tokens of contexts that no earlier answer had."""
    rng, metrics = random.Random(0), [metric for metric in JOB_METRICS if not metric.judged]
    print("CPU seconds to score one answer with 640 contexts of 800 characters (target 0.05):")
    for name, change in {"exact quotes": str, "three misses": _changed}.items():
        for has_span in (False, True):
            prose = _prose(rng, 512_000)
            contexts = [Context(id=str(n + 1), text=prose[n * 800 :][:800]) for n in range(640)]
            text = " ".join(f'It is so [{n + 1}: "{_quote(rng, contexts[n].text, change)}"].' for n in (9, 300, 600))
            spans = [Span(document="a", start=240_100, end=240_300, text=prose[240_100:240_300])] * has_span
            question = Question(id="q", question="Is it so?", answer=_quote(rng, prose, str), spans=spans)
            case, started = Case(question, Answer(id="q", answer=text, contexts=contexts)), time.process_time()
            score([case], metrics)
            print(f"  {name + ', and a gold span' * has_span:<32} {time.process_time() - started:.3f}")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        for show in (_show_data, _show_refusals, _show_correctness):
            show(Path(sys.argv[1]))
    _show_speed()
    _show_long_answers()
