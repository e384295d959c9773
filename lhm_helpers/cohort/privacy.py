"""What may be said about a small group of people."""

# A group smaller than this is counted, but its averages would say too much about its members.
SMALLEST_GROUP = 10
