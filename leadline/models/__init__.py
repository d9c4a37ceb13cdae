"""Clients for the models and RAG systems under test."""
