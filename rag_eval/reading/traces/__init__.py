"""Reads answers out of traces: those that a monitor is sent or pulls, and those in a file.

`otlp` and `exports` turn each format into spans with attributes. `conventions` reads those attributes into one `tree`,
and `requests` and `contexts` read that tree, whatever format it came from.
"""
