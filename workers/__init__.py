"""The work as plain functions, and the two drivers that run it: embedded threads and Celery."""
