"""Traces and scores, for Langfuse and for any OTLP endpoint."""
