"""The benchmark's wording and data, read from their makers' packages."""
