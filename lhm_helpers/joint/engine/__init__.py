"""The joint likelihood on standardised data, and the search for its maximum."""
