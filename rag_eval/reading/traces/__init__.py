"""Reads answers out of traces: those that a monitor is sent or pulls, and those in a file."""
