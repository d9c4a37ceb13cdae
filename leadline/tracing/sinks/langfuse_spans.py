"""Sends traces to Langfuse as spans, in its SDK's attribute names.

The SDK's tracing client is not used: it drops spans and scores when the server is down, and tells only its log.
"""

import base64
from functools import partial

import langfuse
from langfuse import LangfuseOtelSpanAttributes as Names
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from leadline.tracing.sinks.langfuse import SDK_5_SERVER, LangfuseClient
from leadline.tracing.sinks.otlp import Attributes, post_spans, spans_of
from leadline.tracing.trace import Step, Trace, fit, shorten, to_json, to_text
from rag_eval.records import Usage

_SCOPE = InstrumentationScope("langfuse-sdk", langfuse.__version__)


def spans(client: LangfuseClient, trace: Trace) -> list[ReadableSpan]:
    dataset_id = client.dataset_id(trace.experiment.dataset) if trace.experiment else None
    return list(spans_of(trace, _SCOPE, partial(_describe, client.version, dataset_id))) if trace.root else []


def send(client: LangfuseClient, batch: list[ReadableSpan]) -> None:
    headers = {
        "Authorization": "Basic " + base64.b64encode(":".join(client.settings.keys).encode()).decode(),
        "x-langfuse-ingestion-version": "4",
        # The server reads metadata as JSON only from this SDK's version 5 and later.
        "x-langfuse-sdk-name": "python",
        "x-langfuse-sdk-version": langfuse.__version__,
    }
    url = f"{client.settings.address}/api/public/otel/v1/traces"
    post_spans(client.http, "Langfuse", url, headers, batch)


def _describe(version: tuple[int, ...], dataset_id: str | None, trace: Trace, step: Step) -> Attributes:
    metadata = fit({key: value for key, value in step.metadata.items() if value is not None})
    encode = to_json if version >= SDK_5_SERVER else to_text
    attributes: Attributes = {
        Names.TRACE_NAME: trace.name,
        Names.TRACE_SESSION_ID: trace.session,
        Names.TRACE_TAGS: trace.tags or None,
        Names.ENVIRONMENT: trace.environment,
        Names.RELEASE: trace.release,
        Names.OBSERVATION_TYPE: step.kind,
        Names.OBSERVATION_INPUT: to_text(step.input),
        Names.OBSERVATION_OUTPUT: to_text(step.output),
        Names.OBSERVATION_LEVEL: step.level,
        Names.OBSERVATION_STATUS_MESSAGE: step.message and shorten(step.message, 2000),
        Names.OBSERVATION_MODEL: step.model,
        **_usage(step.usage or Usage()),
        **{f"{Names.OBSERVATION_METADATA}.{key}": encode(value) for key, value in metadata.items()},
    }
    if (experiment := trace.experiment) and version >= (4,):
        attributes |= {
            Names.EXPERIMENT_ID: experiment.id,
            Names.EXPERIMENT_NAME: experiment.name,
            Names.EXPERIMENT_DATASET_ID: dataset_id,
            Names.EXPERIMENT_ITEM_ID: experiment.item,
            Names.EXPERIMENT_ITEM_ROOT_OBSERVATION_ID: trace.root_id,
            Names.EXPERIMENT_ITEM_EXPECTED_OUTPUT: to_text(experiment.expected) if step is trace.root else None,
        }
    return attributes


def _usage(usage: Usage) -> Attributes:
    # Langfuse adds the kinds up, so cached tokens must not be in `input` too.
    cached = min(usage.cached_tokens or 0, usage.prompt_tokens or 0)
    counts = {
        "input": usage.prompt_tokens and usage.prompt_tokens - cached,
        "input_cached_tokens": cached or None,
        "output": usage.completion_tokens,
    }
    known = {kind: tokens for kind, tokens in counts.items() if tokens is not None}
    return {
        Names.OBSERVATION_USAGE_DETAILS: to_json(known) if known else None,
        Names.OBSERVATION_COST_DETAILS: None if usage.cost is None else to_json({"total": usage.cost}),
    }
