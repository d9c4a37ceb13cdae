import pytest

from leadline import judges
from rag_eval.errors import DataError
from rag_eval.judges.local import role_model
from tests.standins.traffic import Watching

REPLIES = ["The staff guide does not mention that, I'm afraid.", "I don't know.", "I don't have a figure for that one."]


@pytest.fixture
def loads(monkeypatch):
    """The attempts to load the encoder, each of which fails."""
    attempts = []

    def fail(name, _):
        attempts.append(name)
        raise DataError(f"cannot load '{name}'")

    monkeypatch.setattr(role_model, "pretrained", fail)
    judges.arrival_judge.cache_clear()
    yield attempts
    judges.arrival_judge.cache_clear()


def watched(service, sample_rate, before=lambda: None):
    watching = Watching(service, sample_rate=sample_rate)
    before()
    watching.take([{"id": str(number), "answer": text} for number, text in enumerate(REPLIES)])
    assert watching.view.answers == len(REPLIES)
    return watching


def test_an_encoder_that_cannot_load_loses_no_answer_and_is_tried_once(service, loads):
    assert watched(service, 0.05).problems == {"model_not_loaded": 3}
    assert loads == [role_model.ENCODER]


def test_a_missing_extra_is_named(service, loads, monkeypatch):
    watching = watched(service, 0.05, lambda: monkeypatch.setattr(judges, "has_extra", lambda _: False))
    assert "leadline-core[judge]" in watching.view.problems[0].message
    assert loads == []


def test_a_sample_rate_of_zero_loads_no_model(service, loads):
    assert watched(service, 0).problems == {}
    assert loads == []
