"""From a cohort and a user's options to the rows and the structure of a joint model."""
