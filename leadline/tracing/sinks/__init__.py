"""The systems that traces are sent to."""
