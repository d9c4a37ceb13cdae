"""A judge that needs no key: small models that run on a CPU."""

from rag_eval.judges.local.entailment import DEFAULT_MODEL
from rag_eval.judges.local.fitted import lowest_score
from rag_eval.judges.local.judge import METRICS, LocalJudge, is_other_release
from rag_eval.judges.local.languages import UNREAD
from rag_eval.judges.local.roles import RefusalReader

__all__ = ["DEFAULT_MODEL", "METRICS", "UNREAD", "LocalJudge", "RefusalReader", "is_other_release", "lowest_score"]
