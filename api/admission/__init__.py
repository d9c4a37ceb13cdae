"""What a request must pass before any route sees it: the key, the rate, the size of its body, and its turn."""
