"""The entailment model's readings kept on disk, so that fitting and measuring again costs minutes."""

import argparse
import hashlib
import json
import sqlite3
from pathlib import Path

from rag_eval.judges.local.entailment import ADAPTER, DEFAULT_MODEL, entailment


class CachedEncoder:
    def __init__(self, path: Path, *, adapted: bool = True) -> None:
        self._adapter = hashlib.sha256(ADAPTER.read_bytes()).hexdigest() if adapted else None
        path.parent.mkdir(parents=True, exist_ok=True)
        self._db = sqlite3.connect(path, isolation_level=None, timeout=60)
        self._db.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF;"
            "CREATE TABLE IF NOT EXISTS entailments (key TEXT PRIMARY KEY, odds REAL)"
        )

    def __call__(self, model: str, premise: str, hypothesis: str) -> float:
        adapter = self._adapter if model == DEFAULT_MODEL else None
        key = hashlib.sha256(json.dumps([model, adapter, premise, hypothesis]).encode()).hexdigest()[:24]
        if known := self._db.execute("SELECT odds FROM entailments WHERE key = ?", [key]).fetchone():
            return known[0]
        odds = entailment(model, premise, hypothesis, adapted=bool(adapter))
        self._db.execute("INSERT OR REPLACE INTO entailments VALUES (?, ?)", [key, odds])
        return odds


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--cache", type=Path, default=Path(".leadline/readings.db"), help="the model's readings")
    return parser
