"""Relevance by two small cross-encoders.

A search ranker accepts long replies on the subject, and is cheap. What it does not accept goes to a model trained to
tell the sentence that answers a question from its neighbours. That one reads English alone, so other languages get a
multilingual ranker and a lower line.
"""

from collections.abc import Iterator

from rag_eval.judges.exchange import Exchange
from rag_eval.judges.local.languages import is_english
from rag_eval.judges.words import answers_by_words
from rag_eval.text.sentences import split_sentences
from rag_eval.weights import pretrained

RANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
ANSWER_FINDER = "cross-encoder/qnli-electra-base"
MULTILINGUAL_RANKER = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"

_ENGLISH = ((RANKER, 0.0), (ANSWER_FINDER, 0.0))
_OTHER = ((MULTILINGUAL_RANKER, -4.5),)
# With this many terms or fewer, a reply is a name or a value, and any name looks like an answer to "who".
_SHORT = 6
_LONGEST_QUESTION, _LONGEST_READING = 400, 700


def pair_logit(model_name: str, question: str, text: str) -> float:
    """Return a cross-encoder's score for the text as an answer to the question."""
    texts = [each.encode(errors="replace").decode() for each in (question, text)]
    with pretrained(model_name, "AutoModelForSequenceClassification") as (tokenizer, model):
        return float(model(**tokenizer(*texts, truncation=True, max_length=384, return_tensors="pt")).logits[0, 0])


def answers_by_meaning(exchange: Exchange) -> bool:
    """Tell whether the reply answers the question."""
    if exchange.evident is not None:
        return exchange.evident
    in_english = is_english(f"{exchange.question} {exchange.reply}")
    readings = [text[:_LONGEST_READING] for text in _readings(exchange, in_english)]
    questions = [exchange.question, *([f"{exchange.earlier} {exchange.question}"] if exchange.earlier else [])]
    return any(
        pair_logit(model, question[-_LONGEST_QUESTION:], text) > line
        for model, line in (_ENGLISH if in_english else _OTHER)
        for question in questions
        for text in readings
    )


def _readings(exchange: Exchange, in_english: bool) -> Iterator[str]:
    """Yield the texts of which one must answer the question."""
    reply = exchange.substance
    if len(exchange.said) <= _SHORT and not exchange.said & exchange.asked:
        if exchange.sources:
            yield from (source.text for source in exchange.sources[:2])
        # Words tell only against passages, and only in English, whose endings the word match knows.
        elif not (in_english and exchange.passages) or answers_by_words(exchange) is not False:
            yield reply
        return
    yield reply
    if len(exchange.said) <= _SHORT:
        yield from (source.text for source in exchange.sources[:1])
    elif len(reply) > _LONGEST_READING:
        # A worked answer ends with its conclusion.
        starts = (start for start, _ in split_sentences(reply) if len(reply) - start <= _LONGEST_READING)
        yield reply[next(starts, -_LONGEST_READING) :]
