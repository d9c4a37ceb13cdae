"""Makes an answer from the observations of a trace in Langfuse."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from leadline.tracing.pull.source import TraceMapping
from leadline.tracing.sinks.observations import LangfuseObservation
from rag_eval.reading.traces.mapping import EPOCH, map_spans
from rag_eval.reading.traces.tree import SpanTree, TraceSpan
from rag_eval.records import Answer


def map_trace(mapping: TraceMapping, root: LangfuseObservation, others: Sequence[LangfuseObservation]) -> Answer:
    inside = SpanTree(map(_as_span, _inside(root, others)))
    return map_spans(mapping.places(), _as_span(root), inside, f"{root.trace_id}:{root.id}")


def _inside(root: LangfuseObservation, others: Sequence[LangfuseObservation]) -> list[LangfuseObservation]:
    """Return the trace's other observations, each once and in order, less those of another request in it."""
    own = {seen.id: seen for seen in others if seen.trace_id == root.trace_id and seen.id != root.id}
    # The margin is for services whose clocks differ.
    early, late = root.start_time - timedelta(seconds=1), (root.end_time or root.start_time) + timedelta(seconds=1)
    ordered = sorted(own.values(), key=lambda seen: (seen.start_time, seen.id))
    children = [seen for seen in ordered if seen.parent_observation_id == root.id]
    during = [seen for seen in ordered if seen in children or early <= seen.start_time <= late]
    return during or ordered


def _as_span(seen: LangfuseObservation) -> TraceSpan:
    details = {"metadata": seen.metadata, "environment": seen.environment, "tags": seen.tags}
    return TraceSpan(
        trace_id=seen.trace_id or "",
        id=seen.id,
        parent_id=seen.parent_observation_id,
        start=_nanoseconds(seen.start_time),
        end=_nanoseconds(seen.end_time) if seen.end_time else None,
        name=seen.name,
        # Version 4 is asked for no other kind, and every version must give the same answer.
        kind="RETRIEVER" if seen.type == "RETRIEVER" else None,
        input=seen.input,
        output=seen.output,
        details=details | {"release": seen.release or seen.version},
    )


def _nanoseconds(moment: datetime) -> int:
    return (moment - EPOCH) // timedelta(microseconds=1) * 1000
