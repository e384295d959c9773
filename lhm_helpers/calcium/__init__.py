"""Onset and growth of a calcium score."""
