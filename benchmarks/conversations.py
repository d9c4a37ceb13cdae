"""MTRAG's turns as conversations: recorded, and as scripts for a live system.

    python -m benchmarks.conversations DATA [--judged 2]

DATA holds mtrag.jsonl. Its rows name no conversation, so Leadline links them by their histories, and the start of each
row's id tells whether it was right. The local judge reads the reference answers of the first few conversations.
"""

import argparse
import json
import sys
from pathlib import Path

import leadline
from rag_eval.reading.matching import conversations, link_turns
from rag_eval.reading.questions import read_questions

BRIEF = {"name": "brief", "function": lambda answer: len(answer.split()) <= 100}


def chat_of(row_id):
    return row_id.partition("-")[0]


def linked_rightly(path):
    questions = read_questions(path).questions
    link_turns(questions)
    found = [{chat_of(questions[at].id) for at in members} for members in conversations(questions).values()]
    true = {chat_of(question.id) for question in questions}
    numbered = sum(question.turn == int(question.id.split("-")[1]) for question in questions)
    print(f"{len(questions)} rows: {len(found)} conversations of {len(true)}, {numbered} turns numbered rightly")
    return sorted(map(sorted, found)) == sorted([chat] for chat in true) and numbered == len(questions)


def show(title, result, metric):
    def figure(each):
        return f"{each.value:.2f} ({each.low:.2f} to {each.high:.2f}, n={each.n})" if each.n else "none"

    print(f"{title}: {metric} {figure(result.metrics[metric])}; problems: {len(result.job.problems)}", flush=True)
    for turn, figures in result.job.rag.strata.get("turn", {}).items():
        print(f"  turn {turn:8}{figure(figures[metric])}")


def run_live(references):
    """A system that replies with the number of turns that it was told of, each with its own earlier reply."""

    def system(question, history):
        own = [message["content"] for message in history if message["role"] == "assistant"]
        return f"Turn {len(own) + 1}" if own == [f"Turn {n + 1}" for n in range(len(own))] else "Not my replies"

    rag = {"dataset": references, "history": "own", "metrics": ["citations"]}
    replies = {row["id"]: row["reply"] for row in leadline.evaluate({"rag": rag}, system=system).samples}
    right = sum(replies[row["id"]] == f"Turn {row['id'].split('-')[1]}" for row in references)
    print(f"live: {right} of {len(references)} turns were asked with all of the system's own earlier replies")
    return right == len(references)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--judged", type=int, default=2, help="how many conversations the local judge reads")
    arguments = parser.parse_args()
    path = arguments.data / "mtrag.jsonl"
    rows = [json.loads(line) for line in path.read_text().split("\n") if line]
    references = [row for row in rows if row["id"].endswith("-reference")]
    is_right = linked_rightly(path)
    rag = {"answers": str(path), "metrics": ["citations"]}
    show("recorded", leadline.evaluate({"rag": rag}, checks=[BRIEF]), "brief")
    is_right &= run_live([{key: row[key] for key in ("id", "question", "history")} for row in references])
    if chats := list(dict.fromkeys(chat_of(row["id"]) for row in rows))[: arguments.judged]:
        chosen = [row for row in references if chat_of(row["id"]) in chats]
        for title, dropped in (("judged as conversations", ()), ("judged turn by turn", ("history",))):
            given = [{key: row[key] for key in row if key not in (*dropped, "gold")} for row in chosen]
            show(title, leadline.evaluate({"rag": {"answers": given, "metrics": ["faithfulness"]}}), "faithfulness")
    return int(not is_right)


if __name__ == "__main__":
    sys.exit(main())
