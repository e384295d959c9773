"""Checks that can fail, simulation studies, and public data."""
