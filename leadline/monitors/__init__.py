"""Monitors: production answers in, alerts out."""
