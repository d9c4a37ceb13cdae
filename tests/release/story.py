"""What a team did with a release: its files, its job and its traffic. The recordings and the tests share them."""

import base64
import gzip
import json
import random
import re
from pathlib import Path

RECORDED = Path(__file__).parent / "recorded"
RELEASES = ("9f78fa3", "e97183a")
"""The commits that were released. Each has a folder in `RECORDED`."""
FOLDER, MODEL, RECEIVER = "/project", "model.invalid", "receiver.invalid"
"""What the recording holds in place of its own folder and servers."""
ADMIN_KEY = "admin-key-for-tests"
HOOK_SECRET = "whsec_" + base64.b64encode(b"not a secret, only for tests").decode()
VAULTS = 8
_WORDS = ["river", "stone", "market", "winter", "garden", "letter", "engine", "harbour", "window", "forest", "bridge"]


def load(release, name):
    """Return a recorded file's text."""
    data = (RECORDED / release / name).read_bytes()
    return (gzip.decompress(data) if name.endswith(".gz") else data).decode()


def write_job(folder, model_url, name="release"):
    """Write a job of all four kinds with its files, and return its path."""
    _write_domain_set(folder)
    doors = [
        {"_id": f"v{n}", "domain": "Letters", "sub_domain": "Doors", "length": "short", "answer": "ABCD"[n % 4]}
        | {"difficulty": "hard" if n % 2 else "easy", "question": f"Which door is open in house {n}?"}
        | {f"choice_{letter}": f"Door {letter}" for letter in "ABCD"}
        | {"context": f"The harbour was quiet that winter. Door {'ABCD'[n % 4]} is open."}
        for n in range(8)
    ]
    (folder / "doors.json").write_text(json.dumps(doors))
    sweep = {"lengths": [512], "depths": [0, 100], "distractors": [0], "chunk_size": 200, "max_tokens": 16}
    job = {
        "name": name,
        "model": {"url": model_url, "concurrency": 64},
        "context_length": "2K",
        "ruler": {"mode": "fast", "tasks": ["niah_multikey_2", "vt"], "lengths": ["1K", 1280, "2K"], "samples": 3},
        "rag": {"dataset": "questions.jsonl", "corpus": "docs", "metrics": ["citations", "spans"], "sweep": sweep}
        | {"pipeline": {"retriever": "bm25", "top_k": 2, "chunk_size": 200, "overlap": 0}},
        "suites": [{"name": "longbench_v2", "data": "doors.json", "min_score": 0.4}],
    }
    (folder / f"{name}.json").write_text(json.dumps(job))
    return folder / f"{name}.json"


def _write_domain_set(folder):
    rng, questions = random.Random(0), []
    (folder / "docs").mkdir(exist_ok=True)
    for vault in range(2 * VAULTS):
        prose = [" ".join(rng.choices(_WORDS, k=25)).capitalize() + "." for _ in range(2)]
        text = "\n\n".join([prose[0], _fact(vault), prose[1]])
        (folder / "docs" / f"{vault}.txt").write_text(text)
        start = text.index(_code(vault))
        span = {"document": f"{vault}.txt", "start": start, "end": start + 4, "text": _code(vault)}
        question = {"id": f"q{vault}", "question": f"What opens vault no{vault}?", "answer": _code(vault)}
        questions.append(question | {"spans": [span], "tags": ["odd" if vault % 2 else "even"]})
    (folder / "questions.jsonl").write_text("\n".join(map(json.dumps, questions[:VAULTS])))


def _code(vault):
    return str(7001 + 37 * vault)


def _fact(vault):
    return f"The code of vault no{vault} is {_code(vault)}."


def kind_of(prompt):
    """Return the kind of evaluation that a prompt belongs to, or None for a probe."""
    if "open in house" in prompt:
        return "suite"
    if "What opens vault" in prompt:
        return "sweep" if "Answer briefly," in prompt else "rag"
    return "ruler" if re.search("special magic|VAR [A-Z]{5}", prompt) else None


def reply(prompt):
    """Answer as a model that misses the hard doors, invents one quote, and loses RULER's needles at 2K tokens."""
    kind = kind_of(prompt)
    if kind == "suite":
        house = int(re.search(r"open in house (\d+)", prompt)[1])
        return f"The correct answer is ({'ABCD'[(house + house % 2) % 4]})"
    if kind in ("rag", "sweep"):
        vault = int(re.findall(r"What opens vault no(\d+)", prompt)[-1])
        if _fact(vault) not in prompt:
            return "It is 1234."
        quote = "The keeper never wrote that down anywhere" if vault == 1 else _fact(vault)
        return f"It is {_code(vault)}" + (f' [1: "{quote}"].' if kind == "rag" else ".")
    return None


def blind(length, depth):
    return length > 1500


def traffic(name, count, *, invented=False):
    """Return production answers, each with one quote."""
    quote = "for up to a whole year" if invented else "within 30 days of delivery"
    answer = {
        "question": "Can I send it back?",
        "answer": "Returns are accepted.",
        "contexts": ["Returns are accepted within 30 days of delivery."],
        "citations": [{"context": "1", "quote": quote}],
        "release": "v2" if invented else "v1",
        "tags": ["returns"],
    }
    return [{"id": f"{name}-{number}"} | answer for number in range(count)]
