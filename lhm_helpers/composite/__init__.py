"""One score for many outcomes."""
