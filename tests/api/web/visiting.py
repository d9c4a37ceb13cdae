"""Data with markup in every field that a user controls, and a visitor who signs in."""

import json

from bs4 import BeautifulSoup
from fastapi.testclient import TestClient

from api.app import create_app
from tests.driving import KEY, ruler_job
from workers.drivers import StandaloneDriver

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>{{7*7}}"
POLICY = f"🦀 {MARKUP} Returns are accepted within 30 days of delivery."
GOLD = "within 30 days"


def answer(key, *, invented):
    quote = "Returns are accepted within 90 days" if invented else "Returns are accepted within 30 days"
    return {
        "id": f"{key}/{MARKUP}",
        "question": f"=1+1 {key} {MARKUP} Can I send it back?",
        "answer": f"Returns are accepted within 30 days. {MARKUP}" if invented else "Within 30 days.",
        "contexts": [{"id": "1", "text": POLICY, "document": "refunds.md", "start": 0, "title": MARKUP}],
        "citations": [{"context": "1", "quote": quote}],
        "tags": [MARKUP],
        "release": MARKUP,
    }


def domain_files(*, invented):
    """Three questions. With `invented`, the first answer's quote is made up."""
    answers = [answer(f"q{n}", invented=invented and n == 0) for n in range(3)]
    span = {"document": "refunds.md", "start": POLICY.index(GOLD), "end": POLICY.index(GOLD) + len(GOLD), "text": GOLD}
    questions = [{"id": a["id"], "question": a["question"], "answer": "30 days", "spans": [span]} for a in answers]
    return {name: "\n".join(map(json.dumps, rows)) for name, rows in (("dataset", questions), ("answers", answers))}


def combined_job(model, files):
    """`files` has a path or an upload's id for each of the domain files."""
    rag = files | {"metrics": ["citations", "spans"]}
    return ruler_job(model, tasks=["niah_multikey_2", "vt"], samples=3) | {"name": MARKUP, "rag": rag}


def local_job(model, folder, *, invented=True):
    files = {}
    for name, text in domain_files(invented=invented).items():
        files[name] = str(path := folder / f"{name}.jsonl")
        path.write_text(text)
    return combined_job(model, files)


class Visiting:
    """What a visitor does, for any kind of HTTP client."""

    def read(self, path):
        reply = self.get(path)
        assert reply.status_code == 200, (path, reply.text)
        return BeautifulSoup(reply.text, "html.parser")

    def submit(self, page, action, **fields):
        token = self.read(page).select_one("[name=token]")["value"]
        return self.post(action, data={"token": token} | fields)

    def press(self, page, label, **typed):
        """Send the form that has this button, as a browser does, and return the page that it leads to."""
        button = next(each for each in self.read(page).select("main button") if label in each.text)
        form = button.find_parent("form")
        fields = {each["name"]: each.get("value", each.text) for each in form.select("[type=hidden], textarea")}
        fields |= {button["name"]: button["value"]} if button.has_attr("name") else {}
        reply = self.post(button.get("formaction", form["action"]), data=fields | typed)
        assert reply.status_code == 200, reply.text
        return BeautifulSoup(reply.text, "html.parser")

    def sign_in(self, key=KEY, **fields):
        return self.submit("/sign-in", "/sign-in", key=key, **fields)


class Visitor(Visiting, TestClient):
    """Of an app of its own, whose driver is not started."""

    def __init__(self, service, **options):
        super().__init__(create_app(StandaloneDriver(service)), **options)
