"""A job, a monitor and the command score an answer with one function."""

import json

import pytest
from sqlmodel import select

import leadline
from leadline.engine.embedded import EmbeddedDriver
from leadline.monitors.answers import view_answer
from leadline.monitors.tables import Monitor, MonitorTask
from leadline.store.columns import now
from tests.driving import command
from tests.standins.traffic import Watching
from workers.ops import run_due

POLICY = "Returns are accepted within 30 days. Gift cards cannot be refunded."
REPLIES = {
    "sound": "Returns are accepted within 30 days [1]. I hope this helps!",
    "half": "Gift cards cannot be refunded [1]. Every order comes with a free umbrella [4].",
    "refusal": "I couldn't find that in the documents.",
}
ROWS = [
    {"id": name, "question": "What are the rules?", "answer": text, "contexts": [POLICY]}
    for name, text in REPLIES.items()
]


@pytest.mark.slow
def test_a_job_a_monitor_and_the_command_give_equal_scores(service, tmp_path):
    (path := tmp_path / "answers.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    job = leadline.evaluate({"rag": {"answers": str(path), "metrics": ["citations", "faithfulness"]}})
    judged, cited = (json.loads(command(*words, path, "--json").out) for words in (["judge", "score"], ["citations"]))
    by_command = [
        (each["faithfulness"], each["abstained"], its["misses"] / its["checkable"] if its["checkable"] else None)
        for each, its in zip(judged["answers"], cited["answers"], strict=True)
    ]

    watching = Watching(service, sample_rate=1)
    watching.take(ROWS)
    with service.db.write() as session:
        for task in session.exec(select(MonitorTask)):
            task.due_at = now()
    while run_due(EmbeddedDriver(service), "judge"):
        pass
    with service.db.read() as session:
        monitor = session.get(Monitor, watching.id)
        by_monitor = [view_answer(session, service.settings, monitor, name).scores for name in REPLIES]

    assert by_command == [(1, False, 0), (0.5, False, 0.5), (None, True, None)]
    for rows in (job.samples, by_monitor):
        names = ("faithfulness", "abstention_rate", "citation_miss_rate")
        assert [tuple(map(row.get, names)) for row in rows] == by_command
