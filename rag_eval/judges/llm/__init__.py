"""RAGAS's metrics, from the real library, with any chat model as the judge."""

from rag_eval.judges.llm.asking import JudgeRefused, PromptTooLong
from rag_eval.judges.llm.judge import METRICS, RagasJudge

__all__ = ["METRICS", "JudgeRefused", "PromptTooLong", "RagasJudge"]
