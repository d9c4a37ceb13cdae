"""Made-up files in the schemas of LongBench v2, LongBench Pro and HELMET, and a model that reads them."""

import json
import re

FILLER = "The harbour was quiet that winter. "
HELMET_NAMES = {
    "nq": ("nq-dev-multikilt_1000_k{}_dep6.jsonl", "nq-train-multikilt_1000_k3_dep6.jsonl"),
    "triviaqa": ("triviaqa-dev-multikilt_1000_k{}_dep6.jsonl", "triviaqa-train-multikilt_1000_k3_dep6.jsonl"),
    "hotpotqa": ("hotpotqa-dev-multikilt_1000_k{}_dep3.jsonl", "hotpotqa-train-multikilt_1000_k3_dep3.jsonl"),
    "popqa": ("popqa_test_1000_k{}_dep6.jsonl", "popqa_test_1000_k3_dep6.jsonl"),
}


def write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(rows) if path.suffix == ".json" else "".join(json.dumps(row) + "\n" for row in rows))
    return path


def v2_row(number, **changes):
    """The odd ones are hard."""
    letter = "ABCD"[number % 4]
    row = {"_id": f"v{number}", "domain": "Letters", "sub_domain": "Doors", "length": "short", "answer": letter}
    row |= {"difficulty": "hard" if number % 2 else "easy", "question": f"Which door is open in house {number}?"}
    row |= {f"choice_{option}": f"Door {option}" for option in "ABCD"}
    return row | {"context": f"{FILLER * 5}Door {letter} is open. {FILLER * 5}"} | changes


def pro_row(number, task="T3.2 One fact", answer=("B",), **changes):
    row = {"id": f"p{number}", "context": FILLER * 5, "language": "English", "token_length": "8k"}
    row |= {"primary_task": task.partition(".")[0] + ". Things", "secondary_task": task, "difficulty": "Easy"}
    row |= {"contextual_requirement": "Full", "question_thinking": "Unused.", "answer": list(answer)}
    return row | {"question_nonthinking": f"List the items of shelf {number}."} | changes


def helmet_rows(name, numbers, depths=(0, 2, 4), passages=5):
    for number in numbers:
        for depth in depths:
            ctxs = [{"title": f"T{at}", "text": FILLER, "has_answer": False} for at in range(passages)]
            ctxs[depth] = {"title": "Gold", "text": f"The {name} boat {number} is Gull{number}.", "has_answer": True}
            row = {"question": f"what is {name} boat {number}", "answers": [f"Gull{number}"], "ctxs": ctxs}
            yield row | ({"id": number, "s_pop": 1000 if number == 0 else 999} if name == "popqa" else {})


def helmet_folder(folder, questions=4, passages=50):
    for name, (test, demonstrations) in HELMET_NAMES.items():
        depths = (0, 4) if name == "hotpotqa" else (0, 2, 4)
        write(folder / "kilt" / test.format(passages), list(helmet_rows(name, range(questions), depths)))
        shown = range(questions) if name == "popqa" else range(100, 104)
        write(folder / "kilt" / demonstrations, list(helmet_rows(name, shown, (0, 1), 3)))
    return folder


def reader(text):
    """Right on LongBench v2's easy questions, on half of a list, and on all of HELMET but HotpotQA."""
    if house := re.search(r"open in house (\d+)", text):
        return "I cannot tell." if int(house[1]) % 2 else f"My choice is **({re.search('Door (.) is open', text)[1]})**"
    if "items of shelf" in text:
        return "[Answer]\n b "
    if boats := re.findall(r"what is (\w+) boat (\d+)", text):
        name, number = boats[-1]
        return f" a raft\nGull{number}" if name == "hotpotqa" else f" the GULL{number}.\n" + FILLER * 9
    return None
