"""The few words of a gold answer that answer the question, as an extractive reader finds them."""

from rag_eval.weights import pretrained

READER = "deepset/tinyroberta-squad2"
_LONGEST_SPAN = 30


def find_gist(question: str, gold: str) -> str | None:
    """Return the stretch of the gold answer that answers the question, or None if the reader is in doubt."""
    import torch

    with pretrained(READER, "AutoModelForQuestionAnswering") as (tokenizer, model):
        pair = tokenizer(question, gold, truncation=True, max_length=256, return_offsets_mapping=True)
        output = model(torch.tensor([pair["input_ids"]]))
    inside = [place for place, part in enumerate(pair.sequence_ids()) if part == 1]
    if not inside:
        return None
    starts, ends = output.start_logits[0, inside].softmax(0), output.end_logits[0, inside].softmax(0)
    spans = torch.outer(starts, ends).triu().tril(_LONGEST_SPAN)
    first, last = divmod(int(spans.argmax()), len(inside))
    offsets = pair["offset_mapping"]
    return gold[offsets[inside[first]][0] : offsets[inside[last]][1]] if spans.max() > 0.2 else None
