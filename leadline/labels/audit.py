"""Draws answers at random for an auditor, and corrects the judge's figures by what the auditor says of them."""

import heapq
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from operator import attrgetter
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Discriminator, Field, Tag, model_validator

from leadline.config.endpoints import ModelEndpoint
from leadline.core import stats
from leadline.core.results import Coverage
from leadline.core.sections import Cell, Section, Table
from leadline.core.shapes import Named, Shape, written_as
from leadline.core.stats import Figure
from leadline.labels.kinds import CORRECT, FAITHFUL, KINDS, REFUSED, LabelKind, Labels, said
from leadline.store import blobs

PEOPLE = "people"
FEWEST = 10
"""A part of a draw corrects nothing until it has this many labels."""
MOST_LABELS = 5000
_RANK = attrgetter("rank")
DrawSize = Annotated[int, Field(ge=10, le=MOST_LABELS)]


class AuditSpec(Shape):
    """An audit, as a user writes it."""

    judge: Annotated[Named | Annotated[ModelEndpoint, Tag("<inline>")], Discriminator(written_as)] | None = None
    share: float = Field(0.1, gt=0, le=1, strict=True, description="Of the answers, for `judge`.")
    labels: DrawSize | None = Field(None, description="How many answers are drawn for people.")
    metrics: list[Literal["faithfulness", "correctness"]] | None = Field(None, min_length=1)
    seed: int = Field(0, description="Another seed gives another draw.")

    @model_validator(mode="after")
    def _has_one_auditor(self) -> Self:
        if (self.judge is None) == (self.labels is None):
            raise ValueError("give either `judge` (a stronger model) and `share`, or `labels` (a count for people)")
        if self.labels and self.share != AuditSpec.model_fields["share"].default:
            raise ValueError("`share` is for a `judge`; for people, `labels` alone says how many answers are drawn")
        return self


@dataclass(frozen=True, slots=True)
class Item:
    """An answer as an audit or a review sees it. Its mappings are by the label's name."""

    key: str
    cluster: str
    rank: float
    scores: Mapping[str, float]
    """The judge's own, whatever has overruled them since."""
    audited: Mapping[str, float] | None = None
    """A stronger judge's scores, if it was drawn for one."""
    failing: bool = False
    """By the judge's own scores."""
    refusal: bool = False
    """Whether the judge took it for a refusal."""
    digests: Mapping[str, str] = field(default_factory=dict)
    own: Mapping[str, bool] = field(default_factory=dict)
    """The labels in its row."""
    counted: Labels | None = None
    """The labels with which its job was last summed up."""
    alias: str | None = None
    traces: Sequence[tuple[str, str | None]] = ()
    """Each trace on which it may be annotated, with its observation there if that is known."""


class AuditedMetric(BaseModel):
    judge: Figure
    """From the judge's own scores of all answers."""
    auditor: Figure
    """From the draw alone."""
    corrected: Figure
    agreement: Figure
    """The share of the draw that both pass, or both fail."""
    drawn: int
    undecided: int
    """Drawn answers that the auditor could not score."""

    @property
    def waiting(self) -> int:
        return self.drawn - self.undecided - self.auditor.n

    @property
    def coverage(self) -> Coverage:
        return Coverage(scored=self.auditor.n, planned=self.auditor.n + self.undecided)


class Audit(BaseModel):
    auditor: str
    metrics: dict[str, AuditedMetric]

    def corrects(self, metric: str) -> bool:
        return metric in self.metrics and self.metrics[metric].corrected.value is not None

    def section(self) -> Section:
        table: Table = [["", "corrected", "judge alone", "judge agrees", "drawn answers"]]
        for name, each in self.metrics.items():
            is_early = each.waiting and not self.corrects(name)
            corrected = f"after {min(FEWEST, each.drawn)} labels" if is_early else Cell(each.corrected, "rag")
            counted = f"{each.auditor.n:,} of {each.drawn:,} counted"
            counted += f", {each.undecided:,} undecided" if each.undecided else ""
            table.append([name, corrected, Cell(each.judge, "rag"), Cell(each.agreement, "rag"), counted])
        return Section(f"Audit by {self.auditor}", table if self.metrics else [], name="audit")


def rank(*identity: object) -> float:
    """Give an answer its place in a draw, from 0 to 1. It owes nothing to what the answer says."""
    return int(blobs.digest(["audit", *identity])[:13], 16) / 16**13


@dataclass(frozen=True)
class Draw:
    items: Sequence[Item]
    """All that it stands for."""
    drawn: Sequence[Item]
    """In an order that is random too, so that any first part is itself a draw."""
    auditor: str

    @classmethod
    def for_people(cls, items: Sequence[Item], size: int) -> "Draw":
        return cls(items, heapq.nsmallest(size, (item for item in items if item.scores), key=_RANK), PEOPLE)

    @classmethod
    def for_judge(cls, items: Sequence[Item], judge: str) -> "Draw":
        return cls(items, sorted((item for item in items if item.audited is not None), key=_RANK), judge)

    def audit(self, labels: Mapping[str, Labels]) -> Audit:
        """Sum it up, given the labels of each answer by its key."""
        kinds = (kind for kind in KINDS.values() if any(kind.name in item.scores for item in self.items))
        return Audit(auditor=self.auditor, metrics={kind.metric: self._audit(kind, labels) for kind in kinds})

    def opinions(self, name: str, labels: Mapping[str, Labels]) -> dict[str, float | None]:
        """Return the auditor's score for each answer that counts, or None where the auditor has none to give."""
        given = {key: each[name] for key, each in labels.items() if name in each}
        if name == CORRECT.name:
            refusals = {key: each[REFUSED] for key, each in labels.items() if said(each, REFUSED)}
            given = {key: label.model_copy(update={"value": False}) for key, label in refusals.items()} | given
        items, drawn = (scored_on(name, some, labels) for some in (self.items, self.drawn))
        values = {key: None if label.value is None else float(label.value) for key, label in given.items()}
        if all(values.get(item.key) is not None for item in items):
            return {item.key: values[item.key] for item in items}
        if self.auditor != PEOPLE:
            known = {key: value for key, value in values.items() if value is not None}
            return {item.key: known.get(item.key, (item.audited or {}).get(name)) for item in drawn}
        # Labels that were given for another reason, as to failing answers, are no random part of the draw. So a part
        # counts only as far as someone has worked through it in order.
        done = list(takewhile(given.__contains__, (item.key for item in drawn)))
        while 0 < len(done) < len(drawn) and given[done[-1]].source != "audit":
            done.pop()
        return {key: values[key] for key in done}

    def _audit(self, kind: LabelKind, labels: Mapping[str, Labels]) -> AuditedMetric:
        opinions = self.opinions(kind.name, labels)
        drawn = max(len(scored_on(kind.name, self.drawn, labels)), len(opinions))
        samples = [
            (item.cluster, item.scores[kind.name], opinions.get(item.key))
            for item in scored_on(kind.name, self.items, labels)
        ]
        both = [(cluster, score, second) for cluster, score, second in samples if second is not None]
        return AuditedMetric(
            judge=_figure((cluster, score) for cluster, score, _ in samples),
            auditor=_figure((cluster, second) for cluster, _, second in both),
            corrected=stats.corrected(samples) if len(both) >= min(FEWEST, drawn) else Figure(),
            agreement=_figure((key, (score >= kind.line) == (second >= kind.line)) for key, score, second in both),
            drawn=drawn,
            undecided=len(opinions) - len(both),
        )


def scored_on(name: str, items: Iterable[Item], labels: Mapping[str, Labels]) -> list[Item]:
    """Return the answers that make up this label's figure. What a person calls a refusal has no faithfulness."""
    scored = (item for item in items if name in item.scores)
    return [item for item in scored if name != FAITHFUL.name or not said(labels.get(item.key, {}), REFUSED)]


def _figure(scores: Iterable[tuple[object, float]]) -> Figure:
    return stats.stratified([stats.clustered(scores)])
