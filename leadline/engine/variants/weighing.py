"""Holds jobs that ran apart against each other, as if they were the variants of one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pydantic import BaseModel, Field
from sqlmodel import Session

from leadline.core.results import method_warnings
from leadline.core.sections import show_figure
from leadline.core.shapes import parse, suggest
from leadline.core.stats import Figure
from leadline.engine.jobs.baselines import find_result, read_result_file, scores_of
from leadline.engine.jobs.views import get_job, view_job
from leadline.errors import InputError
from leadline.evaluations.rag.compare import pair_scores
from leadline.results.candidates import make_candidate, recommend
from leadline.results.scores import Scores
from leadline.results.shapes import Result
from leadline.store.tables import Job
from leadline.variants.choosing import Candidate
from leadline.variants.shapes import Recommendation, VariantView
from leadline.variants.spec import MOST_VARIANTS, Recommend, differences


class Choice(BaseModel):
    variants: list[VariantView]
    recommendation: Recommendation
    warnings: list[str]


class _Saved(Result):
    """What is needed of a job's result, from the store or a file."""

    context_length: int | None = None
    spec: dict[str, object] = Field({})
    scores: Scores


class _Entrant(NamedTuple):
    name: str
    job_id: str | None
    result: _Saved


def weigh(session: Session, references: Sequence[str], wanted: Recommend, *, files: bool) -> Choice:
    """Compare finished jobs. One that has variants stands for all of them."""
    entrants = [each for reference in references[: MOST_VARIANTS + 1] for each in _find(session, reference, files)]
    if not 2 <= len(entrants) <= MOST_VARIANTS:
        raise InputError(f"Name from 2 to {MOST_VARIANTS} jobs to compare, or a job with variants")
    named = _by_name(_labelled_alike(*entrants) if len(entrants) == len(references) == 2 else entrants)
    specs = {name: {k: v for k, v in each.result.spec.items() if k != "name"} for name, each in named.items()}
    candidates = [
        make_candidate(
            VariantView(name=name, job_id=job_id, settings=settings), saved, saved.scores, saved.context_length
        )
        for (name, (_, job_id, saved)), settings in zip(named.items(), differences(specs).values(), strict=True)
    ]
    known = {name for each in candidates for name in each.qualities}
    if wanted.metric and wanted.metric not in known:
        raise InputError(f"None of these jobs scores '{wanted.metric}': {suggest(wanted.metric, known)}")
    made = recommend(candidates, wanted)
    if warnings := [*_unlike_methods(named), *_moved_by_labels(named, made), *_unpaired(candidates, made)]:
        made.decided = False
    return Choice(variants=[each.view for each in candidates], recommendation=made, warnings=warnings)


def _find(session: Session, reference: str, files: bool) -> Iterator[_Entrant]:
    found = find_result(session, reference, files=files, by_name=True)
    if not isinstance(found, Job):
        name, data = found
        saved = parse(_Saved, read_result_file(data, name), name)
        if saved.variants:
            raise InputError(
                f"{name} holds the scores of one variant only; name its job, or save each variant's result"
            )
        yield _Entrant(name, None, saved)
        return
    job = view_job(session, found.id)
    for name, job_id in [(each.name, each.job_id) for each in job.variants] or [(job.name, job.id)]:
        if (row := get_job(session, job_id or "")).scores_id:
            view = view_job(session, row.id) if job.variants else job
            yield _Entrant(name, job_id, _Saved(**dict(view) | {"scores": scores_of(session, row)}))


def _labelled_alike(first: _Entrant, second: _Entrant) -> list[_Entrant]:
    """Set the first's labels aside where the second has none, as the comparison of the two jobs does."""
    old, new = first.result.scores, second.result.scores.rag
    alike = {earlier: old.rag[earlier].beside(new[key]) for key, earlier in pair_scores(old.rag, new).items()}
    result = first.result.model_copy(update={"scores": old.model_copy(update={"rag": old.rag | alike})})
    return [first._replace(result=result), second]


def _by_name(entrants: Sequence[_Entrant]) -> dict[str, _Entrant]:
    counts = Counter(each.name for each in entrants)
    return {
        each.name if counts[each.name] == 1 else f"{each.name} ({place}: {each.job_id or 'file'})": each
        for place, each in enumerate(entrants, 1)
    }


def _unlike_methods(named: dict[str, _Entrant]) -> Iterator[str]:
    """Say where the jobs were marked differently, which the variants of one job never are."""

    def marking(saved: _Saved) -> dict[str, object]:
        return {"judge": (saved.scores.rag_method or {}).get("judge"), "gate": saved.spec.get("gate") or {}}

    (_, first), *others = named.items()
    for name, other in others:
        yield from method_warnings(name, marking(first.result), marking(other.result))


def _moved_by_labels(named: dict[str, _Entrant], made: Recommendation) -> Iterator[str]:
    for name, each in named.items():
        if (rag := each.result.rag) and made.metric and (own := rag.without_labels.get(made.metric)):
            alone, labelled = (show_figure(Figure(value=it.value), "rag") for it in (own, rag.metrics[made.metric]))
            yield f"People's labels moved the {made.metric} of {name} from {alone} to {labelled}."


def _unpaired(candidates: Sequence[Candidate], made: Recommendation) -> Iterator[str]:
    for view in (each.view for each in candidates if each.name != made.best):
        if view.against_best.n < view.quality.n / 2 or not view.quality.n:
            yield f"{view.name} shares only {view.against_best.n:,} scored samples with {made.best}."
