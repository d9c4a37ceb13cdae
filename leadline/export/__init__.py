"""Writes a job's prompts as a data set and a task for Inspect AI."""
