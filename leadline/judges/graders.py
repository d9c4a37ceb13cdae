"""What decides correctness and doubtful refusals by meaning: the judge's own model."""

from functools import partial

from leadline.judges import Setup
from rag_eval.judges import local
from rag_eval.judges.llm.review import ask_whether_correct
from rag_eval.judges.local.correctness import grade_locally
from rag_eval.scoring.meaning import Grader
from rag_eval.scoring.refusals import Decider, ask_whether_declines, declines_locally


def make_grader(setup: Setup) -> Grader:
    if not (llm := setup.llm):
        return partial(grade_locally, (setup.settings and setup.settings.entailment) or local.DEFAULT_MODEL)
    return partial(ask_whether_correct, llm.asker())


def make_decider(setup: Setup) -> Decider:
    if not (llm := setup.llm):
        return partial(declines_locally, (setup.settings and setup.settings.entailment) or local.DEFAULT_MODEL)
    return partial(ask_whether_declines, llm.asker())
