"""The retrieved text that a judge can read."""

from rag_eval.judges.base import Unscorable
from rag_eval.records import Answer, Context


def readable(answer: Answer) -> list[Context]:
    """Retrieving nothing supports nothing, but contexts whose text was not recorded cannot be judged."""
    contexts = [context for context in answer.contexts if context.text is not None]
    if not contexts and (answer.contexts or "contexts" not in answer.model_fields_set):
        raise Unscorable("no_context_text", "No context's text was recorded. Record the text that was retrieved.")
    return contexts


def titled(context: Context) -> str:
    return "\n".join(part for part in (context.title, context.text) if part)


def textless_warnings(answer: Answer) -> list[str]:
    if len({context.text is None for context in answer.contexts}) < 2:
        return []
    return ["Some contexts have no text, so a claim that rests on one of them counts as unsupported."]
