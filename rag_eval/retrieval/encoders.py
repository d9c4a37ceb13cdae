"""The sentence-transformers models: each loaded on first use, once a process."""

import hashlib
import threading
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from rag_eval.cache import Cache
from rag_eval.errors import DataError
from rag_eval.weights import from_disk_or_hub, loading_weights

DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
# Texts between two writes to the cache, so that an interrupted run keeps its work.
_BATCH = 512
# Tokenizers cannot be shared between threads, and torch uses every core for one batch anyway.
_lock = threading.Lock()


class Embedder:
    def __init__(self, name: str = DEFAULT_EMBEDDER, cache: Cache | None = None) -> None:
        self.name = name
        self._cache = cache

    def embed(self, texts: Sequence[str], role: Literal["query", "document"] | None = None) -> NDArray[np.float32]:
        """Return a unit vector for each text. `role` applies the model's own prefix for such texts, if it has one."""
        prefix = f"{_identity(self.name)}\0{role}\0"
        keys = [hashlib.sha256((prefix + text).encode(errors="replace")).hexdigest() for text in texts]
        pending = list(dict(zip(keys, texts, strict=True)).items())
        vectors: dict[str, bytes] = {}
        for at in range(0, len(pending), _BATCH):
            vectors |= self._embed_batch(dict(pending[at : at + _BATCH]), role)
        if not keys:
            return np.zeros((0, 0), dtype=np.float32)
        return np.stack([np.frombuffer(vectors[key], dtype="<f4") for key in keys])

    def _embed_batch(self, texts: dict[str, str], role: str | None) -> dict[str, bytes]:
        known = {} if self._cache is None else self._cache.get_many(list(texts))
        missing = {key: text for key, text in texts.items() if key not in known}
        if not missing:
            return known
        with _lock:
            model = _load("embedder", self.name)
            encode = {"query": model.encode_query, "document": model.encode_document, None: model.encode}[role]
            rows = encode(list(missing.values()), normalize_embeddings=True, show_progress_bar=False, batch_size=16)
        fresh = {key: row.astype("<f4").tobytes() for key, row in zip(missing, rows, strict=True)}
        if self._cache is not None:
            self._cache.put_many(fresh)
        return known | fresh


def score_pairs(reranker: str, question: str, passages: Sequence[str]) -> NDArray[np.float32]:
    """Return a cross-encoder's score for how well each passage answers the question."""
    with _lock:
        model = _load("reranker", reranker)
        scores = model.predict([(question, passage) for passage in passages], show_progress_bar=False, batch_size=8)
    if scores.ndim != 1:
        raise DataError(f"reranker: '{reranker}' gives several scores for a pair; name a model trained for ranking")
    return np.asarray(scores, dtype=np.float32)


def _identity(name: str) -> str:
    """Identify a model for the cache. One in a folder may be trained further under the same name."""
    folder = Path(name)
    files = sorted(file for file in folder.iterdir() if file.is_file()) if folder.is_dir() else []
    return " ".join([name, *(f"{file.stat().st_size}:{file.stat().st_mtime_ns}" for file in files)])


@cache
def _load(kind: str, name: str) -> Any:
    with loading_weights():
        from sentence_transformers import CrossEncoder, SentenceTransformer

        build = SentenceTransformer if kind == "embedder" else CrossEncoder
        return from_disk_or_hub(build, name, "give a sentence-transformers model's name or folder", f"{kind}: ")
