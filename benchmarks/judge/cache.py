"""Entailment results kept on disk, so that fitting and measuring again costs seconds."""

import hashlib
import json
from pathlib import Path

from rag_eval.judges.local.entailment import entailment


class CachedEntailment:
    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        self._path = path
        self._known: dict[str, float] = dict(map(json.loads, path.read_text().splitlines()))

    def __call__(self, model: str, premise: str, hypothesis: str) -> float:
        key = hashlib.sha256(json.dumps([model, premise, hypothesis]).encode()).hexdigest()[:24]
        if key not in self._known:
            self._known[key] = entailment(model, premise, hypothesis)
            with self._path.open("a") as file:
                file.write(json.dumps([key, self._known[key]]) + "\n")
        return self._known[key]
