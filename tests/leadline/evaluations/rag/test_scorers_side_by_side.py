import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from leadline.evaluations.rag.scoring import JobScorer
from rag_eval.judges.base import Unscorable
from rag_eval.metrics import Case
from rag_eval.records import Answer


def test_a_judge_that_is_stuck_in_its_test_holds_up_no_other_job(monkeypatch):
    stuck, freed = threading.Event(), threading.Event()

    def examine(*_):
        stuck.set()
        freed.wait()
        raise Unscorable("judge_setup", "The judge did not answer.")

    def score(judged):
        plan, context = SimpleNamespace(judged=judged, checks=[], method={}), SimpleNamespace()
        context.plan = SimpleNamespace(bindings={})
        return JobScorer(plan, context).score(Case.unlabelled(Answer(id="a", answer="It is free.")), [])

    monkeypatch.setattr(JobScorer, "_once", examine)
    with ThreadPoolExecutor() as pool:
        pool.submit(score, ["faithfulness"])
        try:
            assert stuck.wait(30)
            assert pool.submit(score, []).result(30).answer.id == "a"
        finally:
            freed.set()
