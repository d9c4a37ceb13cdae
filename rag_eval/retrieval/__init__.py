"""The built-in RAG pipeline, and the scoring of any system's retrieval against gold spans."""

from rag_eval.cache import Cache
from rag_eval.retrieval.encoders import Embedder
from rag_eval.retrieval.pipeline import REFUSAL, Retriever, build_messages, prepare
from rag_eval.retrieval.settings import PipelineSettings

__all__ = ["REFUSAL", "Cache", "Embedder", "PipelineSettings", "Retriever", "build_messages", "prepare"]
