"""From per-sample scores to figures, and the shape of a result."""
