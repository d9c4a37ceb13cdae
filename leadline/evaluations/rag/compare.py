"""Compares a job's answers with its baseline's, question by question."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import fmean

from pydantic import BaseModel, Field

from leadline.core import stats
from leadline.core.compact import Compactor
from leadline.core.results import Coverage, Method
from leadline.core.stats import Figure, grouped
from leadline.evaluations.base.evaluation import Brief
from leadline.evaluations.rag.labels import unlabelled_scores
from leadline.evaluations.rag.shapes import QuestionChange, RagChange, RagSample
from rag_eval.metrics import JOB_METRICS, Metric, metric_named

EVERY_METRIC = "*"
# The least change by which a single question is listed as better or worse.
_NOTICEABLE = 0.01
_BY_WORDS = [metric.name for metric in JOB_METRICS if metric.by_words]
_KNOWN_REFUSALS = ("right_abstention_rate", "wrong_abstention_rate")


class QuestionScores(BaseModel):
    """What a later job needs of one question to compare with it. Its repeats are averaged."""

    question: str = ""
    """A result file leaves it out."""
    fingerprint: str
    identity: str | None = None
    conversation: str | None = None
    scores: dict[str, float]
    ratios: dict[str, tuple[int, int]]
    unscored: list[str]
    unlabelled: dict[str, float] = Field(default_factory=dict)
    """The judge's own scores, where people's labels stand in their place."""
    passages: int | None = None
    passages_hash: int | None = None
    sources: list[str] = Field(default_factory=list)
    """These three are of the first repeat."""

    def beside(self, later: "QuestionScores") -> "QuestionScores":
        """Return these without the labels that the later answer lacks, or the judge's error would pass for a change."""
        own = {metric: score for metric, score in self.unlabelled.items() if metric not in later.unlabelled}
        return self.model_copy(update={"scores": self.scores | own}) if own else self

    def count(self, metric: str) -> tuple[float, int]:
        """Return the metric's hits and total. A score is one of one, and no score is none of none."""
        return self.ratios.get(metric) or ((self.scores[metric], 1) if metric in self.scores else (0, 0))

    def has(self, metric: str) -> bool:
        return metric in self.scores or metric in self.ratios

    def value(self, metric: str) -> float | None:
        hits, total = self.count(metric)
        return hits / total if total else None

    def lacks(self, metric: str) -> bool:
        """Tell whether a fault kept a metric that may apply from being scored."""
        return metric in self.unscored or EVERY_METRIC in self.unscored


def question_scores(facts: Iterable[RagSample]) -> dict[str, QuestionScores]:
    repeats, compact = grouped((fact.question_id, fact) for fact in facts), Compactor()
    return {question_id: compact(_merge(group)) for question_id, group in repeats.items()}


def _merge(repeats: Sequence[RagSample]) -> QuestionScores:
    scores = grouped(pair for fact in repeats for pair in fact.scores.items())
    ratios = grouped(pair for fact in repeats for pair in fact.ratios.items())
    return QuestionScores(
        question=repeats[0].question,
        fingerprint=repeats[0].fingerprint,
        identity=repeats[0].identity,
        conversation=repeats[0].conversation_id,
        scores={metric: fmean(values) for metric, values in scores.items()},
        ratios={metric: (sum(hits for hits, _ in each), sum(n for _, n in each)) for metric, each in ratios.items()},
        unscored=sorted({name for fact in repeats for name in ([EVERY_METRIC] if fact.problem else fact.failures)}),
        unlabelled=unlabelled_scores(repeats),
        passages=repeats[0].passages,
        passages_hash=repeats[0].passages_hash,
        sources=repeats[0].sources,
    )


def pair_scores(old: Mapping[str, QuestionScores], new: Mapping[str, QuestionScores]) -> dict[str, str]:
    """Give the earlier id of each unchanged question, by the best hash that both jobs have."""
    mark = "identity" if all(each.identity for side in (old, new) for each in side.values()) else "fingerprint"
    return pair_questions(*({key: getattr(each, mark) for key, each in side.items()} for side in (old, new)))


def pair_questions(old: dict[str, str], new: dict[str, str]) -> dict[str, str]:
    """Give the earlier id of each unchanged question, given fingerprints by id. Renumbering a set changes nothing."""
    pairs = {key: key for key, fingerprint in new.items() if old.get(key) == fingerprint}
    spare = grouped((old[key], key) for key in reversed(old) if key not in pairs)
    return pairs | {key: spare[mark].pop() for key, mark in new.items() if key not in pairs and spare.get(mark)}


_Pair = tuple[QuestionScores, QuestionScores]


def compare_rag(before: Brief, after: Brief, warnings: list[str]) -> RagChange:
    by_words = [name for name in _BY_WORDS if not _judged_alike(before.method, after.method, name)]
    old, new = (_scored_alike(side, by_words) for side in (before, after))
    judged = sum(by_meaning(side.method, "correctness") for side in (before, after))
    if judged and "correctness" in by_words:
        how = "by word match" if judged == 1 else "with an earlier release's judge"
        warnings.append(f"One job scored correctness {how}, so both are compared by word match.")
    pairs = pair_scores(old, new)
    both = {key: (old[earlier].beside(new[key]), new[key]) for key, earlier in pairs.items()}
    if labelled := sum(bool(b.unlabelled.keys() - a.unlabelled.keys()) for a, b in both.values()):
        warnings.append(f"For {labelled:,} of the questions, a person's label is compared with a judge's score.")
    left = old.keys() - pairs.values()
    metrics = _shared_metrics(list(old.values()), list(new.values()))
    watched = [name for name in sorted(metrics) if name in after.gated or is_usually_gated(metric_named(name))]
    # A metric that follows from another would list the same answers again.
    watched = [name for name in watched if not metric_named(name).follows]
    moves, lost = sorted(_moves(both, watched), key=lambda move: move.gain), _lost(both, watched)
    values = {metric: own for metric in sorted(metrics) if (own := _values(metric, both.values()))}
    with_labels = _with_labels(values, [(old[earlier], new[key]) for key, earlier in pairs.items()])
    warnings += [
        f"People's labels moved the baseline's {name} from {values[name][0]:.3f} to {value:.3f}, and the candidate "
        "lacks them. A label corrects the judge and changes nothing in the system, so the change leaves them out."
        for name, value in with_labels.items()
        if not metric_named(name).follows
    ]
    return RagChange(
        values=values,
        with_labels=with_labels,
        paired=len(pairs),
        changed=[key for key in new if key not in pairs and key in left],
        added=[key for key in new if key not in pairs and key not in left],
        removed=[key for key in old if key in left and (key not in new or key in pairs)],
        metrics={metric: _metric_change(metric, both.values()) for metric in sorted(metrics)},
        coverage={metric: _pair_coverage(metric, both.values()) for metric in sorted(metrics)},
        worse=[move for move in moves if move.gain < 0],
        better=[move for move in reversed(moves) if move.gain > 0],
        lost=lost,
        passages={move.id: told for move in moves if move.gain < 0 and (told := _passages_change(*both[move.id]))},
        earlier_ids={key: pairs[key] for key in (*(move.id for move in moves), *lost) if pairs[key] != key},
        by_words=[name for name in by_words if name in metrics],
    )


def _passages_change(before: QuestionScores, after: QuestionScores) -> str | None:
    if before.passages is None or after.passages is None:
        return None
    if before.passages_hash == after.passages_hash:
        return "Its passages are the same."
    old, new = (f"rank {round(1 / mrr)}" if (mrr := side.scores.get("mrr")) else "none" for side in (before, after))
    changes = [f"the gold went from {old} to {new}"] * (old != new)
    changes += [f"{before.passages} became {after.passages}"] * (before.passages != after.passages)
    for word, ours, theirs in (("lost", before, after), ("gained", after, before)):
        if names := [name for name in ours.sources if name not in theirs.sources]:
            changes.append(f"{word} {names[0]}" + f" and {len(names) - 1} more" * (len(names) > 1))
    return f"Its passages changed: {'; '.join(changes) or 'other text from the same documents'}."


def by_meaning(method: Method | None, metric: str) -> bool:
    return metric in (method or {}).get("by_meaning", ())


def _judged_alike(before: Method | None, after: Method | None, metric: str) -> bool:
    """Tell whether both jobs scored the metric by meaning, and in the same release's way."""
    old, new = (dict((method or {}).get("by_meaning", {})).get(metric) for method in (before, after))
    return old is not None and old == new


def _scored_alike(job: Brief, by_words: Sequence[str]) -> dict[str, QuestionScores]:
    """Swap what this job scored by meaning, and the other by words, for its own word match. Relevance keeps none."""
    swapped = [name for name in by_words if by_meaning(job.method, name)]

    def alike(question: QuestionScores) -> QuestionScores:
        scores = {name: score for name, score in question.scores.items() if name not in swapped}
        scores |= {"correctness": scores["word_match"]} if "correctness" in swapped and "word_match" in scores else {}
        unscored = [name for name in question.unscored if name not in swapped]
        unlabelled = {name: score for name, score in question.unlabelled.items() if name not in swapped}
        return question.model_copy(update={"scores": scores, "unscored": unscored, "unlabelled": unlabelled})

    return {key: alike(question) for key, question in job.scores.items()} if swapped else dict(job.scores)


def _shared_metrics(old: Sequence[QuestionScores], new: Sequence[QuestionScores]) -> set[str]:
    """Name the metrics of both, with any that a job tried and never scored, whose check is then unmeasured."""
    named = [{metric for q in side for metric in (*q.scores, *q.ratios, *q.unscored)} for side in (old, new)]
    # A job with no answers at all does not tell which metrics it tried.
    telling = [metrics for metrics in named if metrics != {EVERY_METRIC}]
    return set.intersection(*telling) - {EVERY_METRIC} if telling else set()


def _compared(metric: str, pairs: Iterable[_Pair]) -> list[_Pair]:
    """Pick the questions that a metric's change rests on."""
    both = [(old, new) for old, new in pairs if old.has(metric) and new.has(metric)]
    # To begin refusing what ought to be refused is no rise in refusals.
    return [(old, new) for old, new in both if metric != "abstention_rate" or not new.has("right_abstention_rate")]


def _metric_change(metric: str, pairs: Iterable[_Pair]) -> Figure:
    """Return the change in a metric. The turns of a conversation are one cluster."""
    keyed = [(new.conversation or place, old, new) for place, (old, new) in enumerate(_compared(metric, pairs))]
    if any(metric in old.ratios or metric in new.ratios for _, old, new in keyed):
        before = stats.pooled((key, old.count(metric)) for key, old, _ in keyed)
        return stats.difference(stats.pooled((key, new.count(metric)) for key, _, new in keyed), before)
    return stats.paired([stats.clustered((key, new.scores[metric] - old.scores[metric]) for key, old, new in keyed)])


def _values(metric: str, pairs: Iterable[_Pair]) -> tuple[float, float] | None:
    """Return the two values that a metric's change lies between."""
    sides = ([each.count(metric) for each in side] for side in zip(*_compared(metric, pairs), strict=True))
    values = [sum(hits for hits, _ in side) / total for side in sides if (total := sum(n for _, n in side))]
    return (values[0], values[1]) if len(values) == 2 else None


def _with_labels(values: Mapping[str, tuple[float, float]], pairs: Sequence[_Pair]) -> dict[str, float]:
    """Return the baseline's own value wherever labels that it alone has make it differ from the one compared."""
    names = {name for old, new in pairs for name in old.unlabelled.keys() - new.unlabelled.keys()} & values.keys()
    return {name: own[0] for name in sorted(names) if (own := _values(name, pairs)) and own[0] != values[name][0]}


def _pair_coverage(metric: str, pairs: Iterable[_Pair]) -> Coverage:
    scored = lost = 0
    for old, new in pairs:
        if old.has(metric) and new.has(metric):
            scored += 1
        elif old.lacks(metric) or new.lacks(metric):
            lost += 1
    return Coverage(scored=scored, planned=scored + lost)


def by_question(moves: Iterable[QuestionChange]) -> dict[str, list[QuestionChange]]:
    return grouped((move.id, move) for move in moves)


def is_usually_gated(metric: Metric) -> bool:
    return metric.target is not None or metric.drop is not None or metric.firm_drop


def _moves(pairs: Mapping[str, _Pair], watched: Sequence[str]) -> Iterator[QuestionChange]:
    for key, (a, b) in pairs.items():
        for metric in watched:
            before, after = _value(a, metric), _value(b, metric)
            if before is not None and after is not None and abs(after - before) >= _NOTICEABLE:
                yield QuestionChange(id=key, question=b.question, metric=metric, before=before, after=after)


def _value(question: QuestionScores, metric: str) -> float | None:
    # Where a question is known to be answerable or not, a metric of its own says whether a refusal is good.
    if metric == "abstention_rate" and not question.scores.keys().isdisjoint(_KNOWN_REFUSALS):
        return None
    return question.value(metric)


def _lost(pairs: Mapping[str, _Pair], watched: Sequence[str]) -> dict[str, str]:
    return {
        key: b.question
        for key, (a, b) in pairs.items()
        if b.unscored and any(b.lacks(metric) and not a.lacks(metric) for metric in (EVERY_METRIC, *watched))
    }
