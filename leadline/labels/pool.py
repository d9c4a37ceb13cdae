"""The answers of one job or monitor as things to be labelled, and the queues in which a person works through them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

from sqlmodel import Session

from leadline.core import stats
from leadline.core.stats import Figure
from leadline.errors import InputError, NotFoundError
from leadline.labels.audit import PEOPLE, Audit, Draw, Item
from leadline.labels.kinds import CORRECT, KINDS, REFUSED, Given, Labels, LabelSpec, Source, said
from leadline.labels.store import given_on, history_of, keep_labels, remove_labels, standing

Queue = Literal["audit", "failing", "refusals"]
SOURCES: dict[Queue, Source] = {"audit": "audit", "failing": "review", "refusals": "review"}
_FAULTS_SHOWN = 20


class KeptLabel(Given):
    label_id: int
    id: str
    """The answer's: for a job, its sample's key."""
    name: str


@dataclass(frozen=True)
class Pool:
    owner_id: str
    """The job or monitor."""
    items: Sequence[Item]
    draw: Draw | None
    """Its audit's."""
    changed: Callable[[Session, Sequence[Item]], None] = lambda _session, _items: None
    """Called in the transaction that changes these answers' labels."""

    def find(self, name: str) -> Item:
        """Return the answer with this key or, failing that, this question's id."""
        found = self._by_name.get(name, ())
        if len(found) > 1:
            raise InputError(f"{name[:80]!r} has {len(found)} answers; name one by its key, such as {found[0].key}")
        if not found:
            raise NotFoundError(f"there is no answer with the key or id {name[:80]!r} whose text is kept")
        return found[0]

    def labels(self, session: Session, items: Iterable[Item] | None = None) -> dict[str, Labels]:
        """Return what stands for each answer that has labels, by its key."""
        items = self.items if items is None else list(items)
        history = history_of(session, (digest for item in items for digest in item.digests.values()))
        return {item.key: labels for item in items if (labels := standing(history, item.digests, item.own))}

    def give(self, session: Session, specs: Sequence[LabelSpec], source: Source, author: str | None) -> list[KeptLabel]:
        """Keep all of these labels or, if any names no answer, none."""
        items = self._find_all([spec.id for spec in specs])
        if any(spec.values().keys() - item.digests.keys() for item, spec in zip(items, specs, strict=True)):
            raise InputError("No label was kept: a monitor scores no correctness, so give `faithful` or `refused`")
        labels = [
            (item, name, Given(value=value, source=source, author=spec.author or author))
            for item, spec in zip(items, specs, strict=True)
            for name, value in spec.values().items()
        ]
        rows = keep_labels(session, [(item.digests[name], given) for item, name, given in labels], self.owner_id)
        self._note(session, {row.digest for row in rows})
        return [
            KeptLabel(label_id=row.id or 0, id=item.key, name=name, **given.model_dump())
            for (item, name, given), row in zip(labels, rows, strict=True)
        ]

    def take_back(self, session: Session, label_ids: Sequence[int]) -> list[Item]:
        """Remove these labels, and return the answers that had them."""
        ours = (digest for item in self.items for digest in item.digests.values())
        return self._note(session, remove_labels(session, label_ids, ours))

    def _note(self, session: Session, digests: set[str]) -> list[Item]:
        items = [item for item in self.items if not digests.isdisjoint(item.digests.values())]
        self.changed(session, items)
        return items

    def _find_all(self, names: Sequence[str]) -> list[Item]:
        items, faults = [], []
        for name in names:
            try:
                items.append(self.find(name))
            except InputError as error:
                faults.append(str(error))
        if faults:
            heading = f"No label was kept, as {len(faults):,} of the {len(names):,} name no one answer:"
            raise InputError("\n".join([heading, *faults[:_FAULTS_SHOWN]]))
        return items

    @cached_property
    def scored(self) -> set[str]:
        """The labels for whose scores a judge was asked."""
        return {name for item in self.items for name in item.scores}

    @cached_property
    def _by_name(self) -> Mapping[str, Sequence[Item]]:
        named: dict[str, list[Item]] = defaultdict(list)
        for item in self.items:
            named[item.alias or item.key].append(item)
        return named | {item.key: [item] for item in self.items}


@dataclass(frozen=True)
class Review:
    pool: Pool
    queue: Queue
    items: Sequence[Item]
    labels: Mapping[str, Labels]

    @classmethod
    def of(cls, session: Session, pool: Pool, queue: Queue, only: Item | None = None) -> Self:
        """Read a queue with its labels, or with `only` just one answer, as if it were in that queue."""
        if only:
            return cls(pool, queue, [only], pool.labels(session, [only]))
        if queue == "audit":
            items = [item for item in (pool.draw.drawn if pool.draw else ()) if item.scores]
        else:
            items = [item for item in pool.items if (item.failing if queue == "failing" else item.refusal)]
        # Only the queue's labels change meanwhile, and a job may have a thousand times as many answers.
        shown = {item.key for item in items}
        others = {item.key: item.counted for item in pool.items if item.counted and item.key not in shown}
        return cls(pool, queue, items, others | pool.labels(session, items))

    def asked_of(self, item: Item) -> list[str]:
        """Name the labels that an answer needs before the queue moves on. Any answer may also be called a refusal."""
        labels = self.labels.get(item.key, {})
        if said(labels, REFUSED):
            return [REFUSED]
        # No judge has read what it took for a refusal, so the person is asked in its place.
        if item.refusal and said(labels, REFUSED) is False:
            judged = item.scores.keys() | (self.pool.scored - {CORRECT.name})
            return [REFUSED, *(name for name in KINDS if name in judged)]
        return [REFUSED] if self.queue == "refusals" or not item.scores else list(item.scores)

    def is_done(self, item: Item) -> bool:
        return self.labels.get(item.key, {}).keys() >= set(self.asked_of(item))

    @cached_property
    def done(self) -> int:
        return sum(map(self.is_done, self.items))

    def next_open(self, start: int = 0) -> int | None:
        """Return the first place from here on, and round again, whose answer still lacks a label."""
        places = sorted(range(len(self.items)), key=lambda place: place < start)
        return next((place for place in places if not self.is_done(self.items[place])), None)

    def place_of(self, key: str | None) -> int | None:
        return next((place for place, item in enumerate(self.items) if item.key == key), None)

    def hides_judge(self, item: Item) -> bool:
        """Tell whether the judge's opinion is to be kept back, so that it cannot sway the audit."""
        return self.queue == "audit" and not self.is_done(item)

    @property
    def uncounted(self) -> int:
        """How many answers have labels other than those that the stored result was made with."""
        return sum(item.counted is not None and self.labels.get(item.key, {}) != item.counted for item in self.items)

    @cached_property
    def audit(self) -> Audit | None:
        if self.queue != "audit" or not self.pool.draw:
            return None
        # Half of an answer's labels would move the agreement, and so give away what the judge thinks of it.
        halfway = {item.key for item in self.items if not self.is_done(item)}
        return self.pool.draw.audit({key: each for key, each in self.labels.items() if key not in halfway})

    @property
    def agreement(self) -> dict[str, Figure]:
        """By metric, the share of the queue's labels with which the judge agrees."""
        agreed: dict[str, list[bool]] = {}
        for item in self.items:
            for name, label in self.labels.get(item.key, {}).items():
                if name in item.scores and label.value is not None:
                    kind = KINDS[name]
                    agreed.setdefault(kind.metric, []).append(label.value == (item.scores[name] >= kind.line))
        return {metric: stats.mean(each) for metric, each in agreed.items()}

    def last_given(self, session: Session, author: str) -> list[int]:
        """Return the ids of the labels that this person's latest key press gave in this queue, and nowhere else."""
        history = history_of(session, (digest for item in self.items for digest in item.digests.values()))
        ours = (given_on(SOURCES[self.queue], self.pool.owner_id), author)
        own = [row for rows in history.values() for row in rows if (row.source, row.author) == ours]
        latest = max(own, key=lambda row: row.id or 0, default=None)
        return [row.id for row in own if latest and row.id and row.created_at == latest.created_at]


class AuditView(Audit):
    waiting: list[str]
    """The drawn answers that people have yet to label, in the order of the draw."""


def view_audit(session: Session, pool: Pool, draw: Draw) -> AuditView:
    review = Review.of(session, pool, "audit")
    waiting = [item.key for item in review.items if draw.auditor == PEOPLE and not review.is_done(item)]
    return AuditView(**dict(draw.audit(review.labels)), waiting=waiting)
