"""From files and frames to a `Cohort`: formats, dates, codes and wide tables."""
