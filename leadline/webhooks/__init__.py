"""Webhooks, signed and delivered from the outbox."""
