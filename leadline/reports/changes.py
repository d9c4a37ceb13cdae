"""The questions and RULER samples on which two jobs differ: one row each, with what both jobs replied."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

from sqlmodel import Session, col, select

from leadline.engine.jobs.samples import view_sample, view_samples
from leadline.engine.jobs.shapes import JobView, SampleView
from leadline.engine.jobs.views import get_job
from leadline.evaluations.rag.compare import by_question
from leadline.evaluations.rag.shapes import QuestionChange, RagChange
from leadline.evaluations.ruler.samples import RulerSample, sample_key
from leadline.results.shapes import Comparison
from leadline.store import blobs
from leadline.store.tables import Job, Sample

Group = Literal["worse", "lost", "ruler_worse", "ruler_lost", "better", "ruler_better"]


class Side(NamedTuple):
    """One of two jobs that are compared. A result file, or a job that has been deleted, has scores and no samples."""

    label: str
    job: Job | None
    ruler: Sequence[RulerSample]


@dataclass
class Row:
    id: str
    """A question's id, or a RULER sample's key."""
    earlier_id: str
    question: str | None = None
    moves: list[QuestionChange] = field(default_factory=list)
    before: SampleView | None = None
    after: SampleView | None = None


@dataclass
class Changes:
    before: Side
    after: Side
    groups: dict[Group, list[Row]]
    """Only groups that have a row are here, the most pressing first. A row lacks its samples until `page` adds them."""

    def page(self, session: Session, group: Group, limit: int, offset: int = 0) -> list[Row]:
        rows = self.groups.get(group, [])[offset : offset + limit]
        fell = not group.endswith("better")
        old = _samples(session, self.before.job, group, [row.earlier_id for row in rows], failing=not fell)
        new = _samples(session, self.after.job, group, [row.id for row in rows], failing=fell)
        for row in rows:
            row.before, row.after = old.get(row.earlier_id), new.get(row.id)
        return rows

    def first_losses(self, session: Session, limit: int) -> dict[Group, list[Row]]:
        return {group: self.page(session, group, limit) for group in self.groups if not group.endswith("better")}


def find_changes(comparison: Comparison, before: Side, after: Side) -> Changes:
    groups: dict[Group, list[Row]] = {group: [] for group in get_args(Group)}
    for group, row in (*_of_questions(comparison.rag), *_of_ruler(before.ruler, after.ruler)):
        groups[group].append(row)
    for group, rows in groups.items():
        rows.sort(key=lambda row: sum(move.gain for move in row.moves), reverse=group.endswith("better"))
    return Changes(before, after, {group: rows for group, rows in groups.items() if rows})


def changes_from_baseline(session: Session, view: JobView) -> Changes | None:
    if not view.comparison:
        return None
    job, label = get_job(session, view.id), view.comparison.baseline
    old, new = (
        _ruler_scores(session, scores_id) if view.comparison.ruler and scores_id else []
        for scores_id in (job.plan["baseline"]["scores_id"], job.scores_id)
    )
    return find_changes(view.comparison, side_of(session, label, old), Side(job.id, job, new))


def side_of(session: Session, label: str, ruler: Sequence[RulerSample]) -> Side:
    """Find the job that holds a result's samples. Of one with variants, that is the variant whose scores it has."""
    job = session.get(Job, label)
    if job and job.has_variants:
        job = session.exec(select(Job).where(Job.parent_id == job.id, Job.scores_id == job.scores_id)).first()
    return Side(label, job, ruler)


def _ruler_scores(session: Session, scores_id: str) -> list[RulerSample]:
    return [RulerSample.model_validate(each) for each in blobs.get_json(session, scores_id).get("ruler", ())]


def _of_questions(change: RagChange | None) -> Iterator[tuple[Group, Row]]:
    """Yield each question's row. One that got worse in any way is listed as worse, with its gains beside its losses."""
    if not change:
        return
    moved = by_question([*change.worse, *change.better])
    for key, question in change.lost.items():
        yield "lost", Row(key, change.earlier_ids.get(key, key), question, moved.get(key, []))
    for key, moves in moved.items():
        row = Row(key, change.earlier_ids.get(key, key), moves[0].question, moves)
        if moves[0].gain < 0:
            yield "worse", row
        elif key not in change.lost:
            yield "better", row


def _of_ruler(before: Sequence[RulerSample], after: Sequence[RulerSample]) -> Iterator[tuple[Group, Row]]:
    earlier = {(each.task, each.length, each.index): each for each in before}
    for new in after:
        old = earlier.get((new.task, new.length, new.index))
        if not old or old.official in (None, new.official) or (new.digest and new.digest != old.digest):
            continue
        key = sample_key(new.task, new.length, new.index)
        if new.official is None:
            yield "ruler_lost", Row(key, key)
        else:
            move = QuestionChange(id=key, question="", metric="score", before=old.official, after=new.official)
            yield "ruler_worse" if move.gain < 0 else "ruler_better", Row(key, key, moves=[move])


def _samples(
    session: Session, job: Job | None, group: Group, ids: list[str], *, failing: bool
) -> dict[str, SampleView]:
    """Find each row's sample. Of repeats, take one that failed on the worse side, and passed on the other."""
    if not job or not ids:
        return {}
    if group.startswith("ruler"):
        return {sample.key: sample for sample in view_samples(session, job, ids)}
    asked = col(Sample.facts)["question_id"].as_string()
    found = session.exec(select(Sample).where(Sample.job_id == job.id, Sample.axis == "rag", asked.in_(ids)))
    best_last = sorted(found, key=lambda sample: (bool(sample.passed) != failing, -len(sample.key)))
    return {sample.facts["question_id"]: view_sample(session, job, sample.key) for sample in best_last}
