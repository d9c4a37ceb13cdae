"""Measures the local judge against people's labels, beside two baselines: python -m benchmarks.judge.accuracy DATA"""

import random
from collections.abc import Sequence
from functools import partial

import numpy as np

from benchmarks.judge import baselines, data
from benchmarks.judge.cache import CachedEntailment
from benchmarks.judge.data import Case
from benchmarks.judge.fit import Example, arguments, examples, fit
from rag_eval.judges.calibration import Estimate, auc, mean_of
from rag_eval.judges.local import DEFAULT_MODEL
from rag_eval.judges.local.fitted import Weights, shipped
from rag_eval.judges.local.judge import judge_answer
from rag_eval.judges.local.signals import Entails
from rag_eval.records import Context

Results = list[tuple[Case, baselines.Scored]]

_FOLDS = 10
_SAMPLES = {"RAGTruth summaries": 100, "WiCE": 150, "ExpertQA": 200}
# The plain entailment baseline is slow, so it is given only the first few of each set.
_PLAIN_SAMPLES = (50, 30, 70, 90)
_LONG_CONTEXT = 520_000
_LONG_ANSWERS = 40


def main() -> None:
    options = arguments(__doc__).parse_args()
    cache = CachedEntailment(options.cache)
    entails = partial(cache, DEFAULT_MODEL)
    qa = data.ragtruth(options.data, "qa")
    rows = list(examples(qa, entails))
    held_out = [case for case in qa if data.is_held_out(case)]
    unseen = fit([row for row in rows if row.source not in {case.source for case in held_out}])
    print("| Set | Judge | n | AUC of risk | Faithfulness: clean | flagged | Answers flagged: clean | flagged |")
    _cross_validate(qa, rows, entails)
    sets = {"RAGTruth QA, held out": _report("RAGTruth QA, held out", "local", _judge(held_out, unseen, entails))}
    others = (data.ragtruth(options.data, "summary"), data.wice(options.data), data.expertqa(options.data))
    for (name, count), cases in zip(_SAMPLES.items(), others, strict=True):
        sets[name] = _report(name, "local", _judge(_sample(cases, count), shipped(), entails))
    for name, cases in sets.items():
        _report(name, "word overlap", [(case, baselines.word_overlap(case.answer)) for case in cases])
    few = _sample(sets["RAGTruth QA, held out"], _LONG_ANSWERS)
    _report("Some of those held out", "local", _judge(few, unseen, entails))
    _report("The same, in a long context", "local", _judge(_buried(few, others[1]), unseen, entails))
    plain = partial(cache, baselines.PLAIN_MODEL)
    for (name, cases), count in zip(sets.items(), _PLAIN_SAMPLES, strict=True):
        part, weights = cases[:count], shipped() if name in _SAMPLES else unseen
        _report(f"{name}, in part", "local", _judge(part, weights, entails))
        scored = [(case, baselines.plain_entailment(case.answer, plain)) for case in part]
        _report(f"{name}, in part", "plain entailment", scored)
        _report(f"{name}, in part", "word overlap", [(case, baselines.word_overlap(case.answer)) for case in part])


def _cross_validate(cases: Sequence[Case], rows: Sequence[Example], entails: Entails) -> None:
    folds = {source: number % _FOLDS for number, source in enumerate(sorted({case.source for case in cases}))}
    fitted = [fit([row for row in rows if folds[row.source] != fold]) for fold in range(_FOLDS)]
    results = [each for case in cases for each in _judge([case], fitted[folds[case.source]], entails)]
    scored = _report("RAGTruth QA, cross-validated", "local", results)
    _report("RAGTruth QA, all", "word overlap", [(case, baselines.word_overlap(case.answer)) for case in scored])
    for kind in sorted({row.planted for row in rows if row.planted}):
        planted = [row for row in rows if row.planted == kind]
        caught = np.array([fitted[folds[row.source]].support(row.signals) < fitted[0].threshold for row in planted])
        share = mean_of(np.ones_like(caught), caught.astype(float), [row.source for row in planted])
        print(f"Planted faults caught, {kind}: {_show(share)}, n = {share.n}")


def _judge(cases: Sequence[Case], weights: Weights, entails: Entails) -> Results:
    """Abstentions have no faithfulness, and are left out for every judge."""
    judged = ((case, judge_answer(case.answer, ["faithfulness"], weights, entails)) for case in cases)
    return [(case, (each.scores["faithfulness"], each.risk or 0)) for case, each in judged if each.scores]


def _sample(cases: Sequence[Case], count: int) -> list[Case]:
    return random.Random(0).sample(cases, len(cases))[:count]


def _buried(cases: Sequence[Case], unrelated: Sequence[Case]) -> list[Case]:
    text = "\n".join(case.answer.contexts[0].text or "" for case in unrelated)[:_LONG_CONTEXT]
    before, after = Context(id="before", text=text[: len(text) // 2]), Context(id="after", text=text[len(text) // 2 :])
    answers = (case.answer.model_copy(update={"contexts": [before, *case.answer.contexts, after]}) for case in cases)
    return [Case(answer, case.source, case.faithful) for case, answer in zip(cases, answers, strict=True)]


def _report(name: str, judge: str, results: Results) -> list[Case]:
    cases = [case for case, _ in results]
    bad, sources = np.array([not case.faithful for case in cases]), [case.source for case in cases]
    faithfulness, risks = np.array([scored for _, scored in results]).T
    means = [
        mean_of(kind, values, sources) for values in (faithfulness, 1.0 * (faithfulness < 1)) for kind in (~bad, bad)
    ]
    figures = " | ".join(map(_show, [auc(bad, risks, sources), *means]))
    print(f"| {name} | {judge} | {len(cases)} ({bad.sum()} flagged) | {figures} |", flush=True)
    return cases


def _show(figure: Estimate) -> str:
    return f"{figure.value:.3f} ({figure.low:.2f} to {figure.high:.2f})"


if __name__ == "__main__":
    main()
