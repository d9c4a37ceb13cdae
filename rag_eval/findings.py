"""Finds where failures gather, for a job's advice and for a monitor's alerts."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import NamedTuple

from pydantic import BaseModel

from rag_eval.causes import KINDS
from rag_eval.retrieval.keywords import split_terms
from rag_eval.text.word_match import terms

CHANCE = 0.01
"""How often chance alone may give a finding, in each of the searches by stratum, by topic and by document."""
_MOST_EXAMPLES, _MOST_PLACES = 3, 3
_LEAST_FAILED, _LEAST_IN_A_TOPIC, _LEAST_RATIO = 3, 5, 2
# An answer that lacks any other dimension, such as the gold's rank, is no fair comparison for one that has it.
_OPEN_ENDED = ("tag", "topic")


class Finding(BaseModel):
    """Failed answers that have a cause or a place in common."""

    kind: str | None = None
    """What went wrong in most of them, as a key of `causes.KINDS`."""
    where: list[str] = []
    """The strata that they gather in, such as `tag:billing`. With none, they are spread over the set."""
    count: int
    examples: list[str]
    """The ids of a few."""
    message: str
    checks: list[str] = []
    """The checks that fall short on these answers."""


class Outcome(NamedTuple):
    id: str
    cluster: Hashable
    failed: bool
    strata: Collection[str]
    kind: str | None = None


def find_gatherings(outcomes: Sequence[Outcome], verb: str = "fail") -> Iterator[tuple[Finding, list[Outcome]]]:
    """Yield the strata that fail far more than the rest, the surest first, each with its failed answers.

    Each stratum takes Fisher's exact test, with Bonferroni's allowance for the number tried. Its answers are then set
    aside, so that the same failures are not reported again under another name.
    """
    for _ in range(_MOST_PLACES):
        if not (stratum := _surest_stratum(outcomes)):
            return
        dimension, _, value = stratum.partition(":")
        inside = [each for each in outcomes if stratum in each.strata]
        outcomes = [each for each in outcomes if stratum not in each.strata]
        others, failed = _comparable(outcomes, dimension), [each for each in inside if each.failed]
        place = f'the word "{value}" in the question' if dimension == "topic" else f"the {words_of(stratum)}"
        message = (
            f"{len(failed):,} of the {len(inside):,} answers with {place} {verb}, against "
            f"{sum(each.failed for each in others):,} of the other {len(others):,}{such_as([e.id for e in failed])}."
        )
        [(kind, count)] = Counter(each.kind for each in failed).most_common(1)
        if kind := kind if 2 * count > len(failed) else None:
            message += f" In {count:,} of them {KINDS[kind].fact}. {KINDS[kind].fix}"
        yield finding_of(failed, message, kind, [stratum]), failed


def find_kinds(failed: Sequence[Outcome], whole: str, least: float) -> Iterator[tuple[Finding, list[Outcome]]]:
    """Yield each thing that went wrong in at least `least` of these answers. `whole` says what they are a part of."""
    for kind, count in Counter(each.kind for each in failed if each.kind).most_common():
        if count >= least:
            members = [each for each in failed if each.kind == kind]
            message = f"In {count:,} of {whole} {KINDS[kind].fact}{such_as([e.id for e in members])}. {KINDS[kind].fix}"
            yield finding_of(members, message, kind), members


def finding_of(members: Sequence[Outcome], message: str, kind: str | None, where: Sequence[str] = ()) -> Finding:
    examples = list(dict.fromkeys(each.id for each in members if each.id))[:_MOST_EXAMPLES]
    return Finding(kind=kind, where=list(where), count=len(members), examples=examples, message=message)


def such_as(ids: Sequence[str]) -> str:
    """Name a few answers in brackets, to follow their count."""
    named = list(dict.fromkeys(filter(None, ids)))
    return f" ({'such as ' * (len(named) > _MOST_EXAMPLES)}{', '.join(named[:_MOST_EXAMPLES])})" if named else ""


def words_of(stratum: str) -> str:
    dimension, _, value = stratum.partition(":")
    return f"{dimension.replace('_', ' ')} `{value}`"


def find_topics(questions: Sequence[str]) -> list[list[str]]:
    """Give each question its topics, as strata. A topic is a word that several questions share, in any of its forms."""
    words = [set(re.findall(r"[^\W\d_]+", question.casefold())) for question in questions]
    stems = {word: split_terms(word) if terms(word) else [] for word in set[str]().union(*words)}
    # A stem is shown as the shortest word that has it. In a script without spaces, it is a pair of characters.
    shown = {own[0]: word for word in sorted(stems, key=lambda w: (-len(w), w)) if len(own := stems[word]) == 1}
    held = [{stem for word in own for stem in stems[word]} for own in words]
    counts = Counter(stem for own in dict(zip(questions, held, strict=True)).values() for stem in own)
    return [[f"topic:{shown.get(stem, stem)}" for stem in own if counts[stem] >= _LEAST_IN_A_TOPIC] for own in held]


def _surest_stratum(outcomes: Sequence[Outcome]) -> str | None:
    # Answers of one conversation that end alike count once.
    members: dict[str, set[tuple[Hashable, bool]]] = defaultdict(set)
    for each in outcomes:
        for stratum in each.strata:
            members[stratum].add((each.cluster, each.failed))
    wholes = {
        dimension: Counter(failed for _, failed in {(e.cluster, e.failed) for e in _comparable(outcomes, dimension)})
        for dimension in {stratum.partition(":")[0] for stratum in members}
    }
    tried = Counter(stratum.startswith("topic:") for stratum, own in members.items() if len(own) >= _LEAST_FAILED)
    chances = {}
    for stratum, own in members.items():
        whole, failed = wholes[stratum.partition(":")[0]], sum(failed for _, failed in own)
        others, others_failed = whole.total() - len(own), whole[True] - failed
        if failed >= _LEAST_FAILED and others and failed / len(own) >= _LEAST_RATIO * others_failed / others:
            log_tried = math.log(tried[stratum.startswith("topic:")])
            chances[stratum] = _log_tail(failed, len(own), whole[True], whole.total()) + log_tried
    surest = min(sorted(chances), key=chances.__getitem__, default=None)
    return surest if surest and chances[surest] <= math.log(CHANCE) else None


def _comparable(outcomes: Sequence[Outcome], dimension: str) -> Sequence[Outcome]:
    if dimension in _OPEN_ENDED:
        return outcomes
    return [each for each in outcomes if any(stratum.startswith(f"{dimension}:") for stratum in each.strata)]


def _log_tail(hits: int, drawn: int, marked: int, total: int) -> float:
    """Return the logarithm of the chance that `drawn` of `total` things hold at least `hits` of the marked ones."""

    def ways(among: int, chosen: int) -> float:
        return math.lgamma(among + 1) - math.lgamma(chosen + 1) - math.lgamma(among - chosen + 1)

    logs = [ways(marked, n) + ways(total - marked, drawn - n) for n in range(hits, min(drawn, marked) + 1)]
    most = max(logs)
    return most + math.log(sum(math.exp(each - most) for each in logs)) - ways(total, drawn)
