"""Plain-text work that needs no model: sentences, refusals, and comparing wording."""
