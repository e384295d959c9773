"""Baseline hazards, Cox's partial likelihood, and cumulative incidence."""
