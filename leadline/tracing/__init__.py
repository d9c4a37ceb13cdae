"""Traces and scores for Langfuse."""
