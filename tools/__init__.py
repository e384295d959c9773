"""Building the book and the course from a checkout. None of this is in the wheel."""
