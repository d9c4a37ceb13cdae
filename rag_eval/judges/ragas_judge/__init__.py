"""RAGAS's metrics, from the real library, with any chat model as the judge."""

from rag_eval.judges.ragas_judge.asking import JudgeRefused, PromptTooLong
from rag_eval.judges.ragas_judge.judge import METRICS, RagasJudge

__all__ = ["METRICS", "JudgeRefused", "PromptTooLong", "RagasJudge"]
