"""Reads questions, answers and documents as people keep them, and proves gold spans against the documents."""
