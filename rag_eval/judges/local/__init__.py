"""A judge that needs no key: word signals and an entailment model, joined by a small fitted model."""

from rag_eval.judges.local.judge import DEFAULT_MODEL, METRICS, LocalJudge

__all__ = ["DEFAULT_MODEL", "METRICS", "LocalJudge"]
