"""Dividing a text that is too much for one request."""

from rag_eval.judges.llm.asking import PromptTooLong
from rag_eval.text.sentences import split_sentences

# Shorter windows than this would part most claims from their evidence.
_SHORTEST_CONTEXT = 600
_LONGEST_OVERLAP = 600


def halve_sentences(text: str) -> list[str]:
    """Two runs of whole sentences, or nothing when the text is a single sentence."""
    sentences = split_sentences(text)
    if len(sentences) < 2:
        return []
    middle = sentences[len(sentences) // 2][0]
    return [text[:middle].strip(), text[middle:].strip()]


def halve_context(text: str) -> tuple[str, str]:
    """Two overlapping windows, so that evidence across the cut is whole in one of them."""
    if len(text) < _SHORTEST_CONTEXT:
        raise PromptTooLong("even a short piece of the context does not fit beside the instructions")
    middle, reach = len(text) // 2, min(len(text) // 8, _LONGEST_OVERLAP)
    low, high = middle - reach, middle + reach
    starts = [low + start for start, _ in split_sentences(text[low:high])][1:]
    end = max((start for start in starts if start > middle), default=high)
    return text[:end], text[min((start for start in starts if start < middle), default=low) :]
