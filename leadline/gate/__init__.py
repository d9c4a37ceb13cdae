"""From figures to checks, and from checks to a verdict."""
