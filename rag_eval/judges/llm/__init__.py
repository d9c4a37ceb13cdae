"""A judge that asks a language model, with RAGAS's metrics from the real library."""

from rag_eval.judges.llm.asking import Asker, JudgeRefused, PromptTooLong
from rag_eval.judges.llm.judge import METRICS, TOP_PASSAGES, LlmJudge

__all__ = ["METRICS", "TOP_PASSAGES", "Asker", "JudgeRefused", "LlmJudge", "PromptTooLong"]
