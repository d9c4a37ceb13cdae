"""Webhooks: each event is a row, written with its cause and sent until it is delivered."""
