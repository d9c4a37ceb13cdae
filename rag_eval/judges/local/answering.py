"""Asks the local models what a text says in answer to one question."""

import re

from rag_eval.judges.base import Unscorable
from rag_eval.judges.exchange import Exchange
from rag_eval.judges.local.entailment import DEFAULT_MODEL, entailment
from rag_eval.judges.local.languages import model_for
from rag_eval.text.gold_facts import with_whole_code, without_code
from rag_eval.text.polarity import is_turned
from rag_eval.text.word_match import share_held, stems
from rag_eval.weights import pretrained

GIST_MODEL = "deepset/tinyroberta-squad2"
RULED_OUT = -4.0
"""Below these log-odds the model is sure that a text does not say something."""

_UNREAD = "The local judge cannot compare an answer with its gold answer in this language. Name an LLM as `judge`."
_MARKUP = re.compile(r"```\w*|[`*]")
_PAST = re.compile(r"\b(?:was|were|did|had|used to|formerly|previously|(?:who|which|what) [a-z]+ed)\b", re.IGNORECASE)
_LONGEST_QUESTION, _LONGEST_GIST = 200, 30


class Reader:
    """Reads for one exchange. An entailment model that the user named is used for every language."""

    def __init__(self, model: str, exchange: Exchange) -> None:
        gold = next(iter(exchange.golds or exchange.facts or ()), "")
        fitting = model_for(without_code(f"{exchange.question} {gold} {exchange.reply}"))
        self._model, self.is_english = fitting if model == DEFAULT_MODEL else model, fitting == DEFAULT_MODEL
        self._read: dict[tuple[str, str], float] = {}
        question = exchange.question.strip()
        end = max(question.rfind("?"), question.rfind("？")) + 1
        self.question = question[: end or None][-_LONGEST_QUESTION:]
        """The question without the instructions that follow it."""

    def entails(self, premise: str, hypothesis: str) -> float:
        """Return the log-odds that the premise entails the hypothesis."""
        if not self._model:
            raise Unscorable("language_unread", _UNREAD)
        premise, hypothesis = (" ".join(_MARKUP.sub("", text).split()) for text in (premise, hypothesis))
        if (pair := (premise, hypothesis)) not in self._read:
            self._read[pair] = entailment(self._model, *pair)
        return self._read[pair]

    def denies(self, premise: str, statement: str) -> bool:
        """The model tells only what follows from what does not, so a contradiction is a denial that follows."""
        return self.entails(premise, f"It is not true that {statement[:1].lower()}{statement[1:]}") > -2

    def answers(self, text: str, phrase: str) -> float:
        """Return the log-odds that the text, as a reply to the question, gives the phrase as its answer."""
        premise, phrase = f"{self.question} {text}", phrase.rstrip(".")
        if not self.is_english:
            return self.entails(premise, f"{self.question} {phrase}.")
        odds = self.entails(premise, f"The answer is {phrase}.")
        # The two wordings err on different replies, so a close call gets both.
        return (odds + self.entails(premise, f"{self.question} {phrase}.")) / 2 if -5 < odds < 2 else odds

    def takes_back(self, text: str, phrase: str) -> bool:
        """Tell whether the text has the phrase only to deny it, or as a thing of the past."""
        premise, phrase = f"{self.question} {text}", phrase.rstrip(".")
        may_deny = self.is_english and is_turned(premise, f"{self.question} {phrase}")
        is_past = self.is_english and _PAST.search(text) and not _PAST.search(self.question)
        return (may_deny and self.entails(premise, f"The answer is not {phrase}.") > 1) or bool(
            is_past and self.entails(premise, f"It is no longer {phrase}.") > 3
        )

    def rules_out(self, text: str, phrase: str) -> bool:
        """Tell whether the text, as a reply to the question, gives an answer that cannot be this one."""
        premise, phrase = f"{self.question} {text}", phrase.rstrip(".")
        is_denied = self.is_english and self.entails(premise, f"The answer is not {phrase}.") > 1
        return is_denied and self.entails(premise, f"The answer is {phrase}.") < RULED_OUT

    def yes_or_no(self, question: str, text: str) -> bool | None:
        """Return the yes or no that the text implies, if it implies one."""
        question = question[-_LONGEST_QUESTION:]
        yes, no = (self.entails(f"{question} {text}", f"The answer is {word}.") for word in ("yes", "no"))
        if abs(yes - no) > (1 if self.is_english else 2):
            return yes > no
        if share_held(stems(question), stems(text)) < 0.6:
            return None
        # It says the question back, as a statement.
        odds = self.entails(text, question.strip("¿?？"))
        return True if odds > 0 else False if odds < RULED_OUT and is_turned(question, text) else None

    def gist(self, gold: str) -> str | None:
        """Return the stretch of the gold answer that answers the question, or None if the reader is in doubt."""
        import torch

        with pretrained(GIST_MODEL, "AutoModelForQuestionAnswering") as (tokenizer, model):
            texts = [text.encode(errors="replace").decode() for text in (self.question, gold)]
            pair = tokenizer(*texts, truncation=True, max_length=256, return_offsets_mapping=True)
            output = model(torch.tensor([pair["input_ids"]]))
        if not (inside := [place for place, part in enumerate(pair.sequence_ids()) if part == 1]):
            return None
        starts, ends = output.start_logits[0, inside].softmax(0), output.end_logits[0, inside].softmax(0)
        spans = torch.outer(starts, ends).triu().tril(_LONGEST_GIST)
        first, last = (pair["offset_mapping"][inside[place]] for place in divmod(int(spans.argmax()), len(inside)))
        return with_whole_code(gold, first[0], last[1]) if spans.max() > 0.2 else None
