"""Running any chapter, and what a run writes."""
