"""Finds the job that this one is held against, and checks that the two can be compared."""

from leadline.errors import InputError
from leadline.jobs.baselines import find_scores
from leadline.planning.draft import Draft, field_named
from leadline.planning.shapes import BaselinePlan
from leadline.results.compare import pair_questions
from leadline.results.scores import Scores


def plan_baseline(draft: Draft, reference: str) -> None:
    with field_named("baseline"):
        with draft.service.db.read() as session:
            label, scores = find_scores(session, reference, files=draft.plan.trusted)
        _check_comparable(draft, scores)
    scores_id = draft.store(scores.model_dump(mode="json", exclude_defaults=True))
    draft.plan.baseline = BaselinePlan(label=label, scores_id=scores_id)


def _check_comparable(draft: Draft, scores: Scores) -> None:
    ruler, rag = draft.plan.ruler, draft.plan.rag
    if not (ruler and scores.ruler) and not (rag and scores.rag):
        raise InputError("it has no part in common with this job, neither RULER nor a domain set; choose another")
    if not (rag and scores.rag):
        return
    if not pair_questions({key: question.fingerprint for key, question in scores.rag.items()}, draft.fingerprints):
        raise InputError("none of its questions is in this job's set unchanged, so nothing pairs; choose another")
    before, now = (scores.rag_method or {}).get("judge"), rag.method.get("judge")
    if before and now and before != now and not draft.spec.force_baseline:
        raise InputError(
            f"it was scored by another judge ({_describe(before)}, where this job has {_describe(now)}), so a "
            "difference could be the judges' own; run it again with this judge, or pass --force-baseline "
            "(`force_baseline: true`)"
        )


def _describe(identity: object) -> str:
    return " ".join(map(str, identity.values())) if isinstance(identity, dict) else str(identity)
