"""A shop's questions and its bot's answers, with one of each fault. The second recording and its tests share them."""

import json

LANGFUSE = "langfuse.invalid"
"""What the recording holds in place of its own Langfuse server."""
GOODS = ["Lamps", "Chairs", "Rugs", "Kettles", "Mirrors", "Desks", "Clocks", "Pillows", "Shelves", "Vases", "Sofas"]
GOODS += ["Towels", "Plates", "Curtains"]
SHIPPING = "Shipping is free on orders over 50 euros."


def _policy(number):
    return f"{GOODS[number]} may be returned within {10 + number} days of delivery."


def _reply(number):
    return {
        1: f"{_policy(1)[:-1]} [1]. Every customer also gets a free bicycle.",
        2: f'{GOODS[2]} can go back [1: "for up to a whole year after delivery"].',
        3: "I don't know.",
        4: f"{GOODS[4]} may be returned within 90 days of delivery [1].",
        5: f'Within 15 days [1: "{_policy(5)[:-1]}"].',
        6: f"{_policy(6)[:-1]} [7].",
        7: "The shop pays for a courier to collect them [2].",
    }.get(number, f"{_policy(number)[:-1]} [1].")


def answers():
    """Return the bot's answers. Two carry a person's labels, and two make a conversation."""
    rows = [
        {"id": f"q{number}", "question": f"How long do I have to return {goods.lower()}?", "answer": _reply(number)}
        | {"contexts": [_context(1, _policy(number), f"{goods}.md"), _context(2, SHIPPING, "shipping.md")]}
        | {"tags": ["odd" if number % 2 else "even"], "latency_ms": 400 + 10 * number, "scores": {"thumbs": number % 2}}
        | {"usage": {"prompt_tokens": 100 + number, "completion_tokens": 12}, "release": "v1"}
        for number, goods in enumerate(GOODS)
    ]
    rows[0] |= {"faithful": True, "correct": True}
    rows[8] |= {"faithful": False}
    history = [{"role": "user", "content": rows[9]["question"]}, {"role": "assistant", "content": rows[9]["answer"]}]
    rows[9] |= {"conversation_id": "c1"}
    rows[10] |= {"conversation_id": "c1", "history": history}
    closed = {"id": "none", "question": "Do you sell boats?", "answer": "The passages do not say."}
    return [*rows, closed | {"contexts": [_context(1, SHIPPING, "shipping.md")]}]


def _context(number, text, document):
    return {"id": str(number), "text": text, "document": document, "start": 0}


def write_files(folder):
    """Write the corpus, the questions and the answers, and return them as a job's `rag`."""
    (corpus := folder / "policies").mkdir()
    (corpus / "shipping.md").write_text(SHIPPING)
    questions = [{"id": row["id"], "question": row["question"], "type": "unanswerable"} for row in answers()]
    for number, goods in enumerate(GOODS):
        (corpus / f"{goods}.md").write_text(_policy(number))
        gold = f"{10 + number} days"
        start = _policy(number).index(gold)
        span = {"document": f"{goods}.md", "start": start, "end": start + len(gold), "text": gold}
        questions[number] |= {"type": "extractive", "answer": gold, "spans": [span]}
    files = {"dataset": write_rows(folder / "gold.jsonl", questions), "corpus": str(corpus)}
    return files | {"answers": write_rows(folder / "answers.jsonl", answers())}


def write_rows(path, rows):
    path.write_text("\n".join(map(json.dumps, rows)))
    return str(path)
