"""Study files: reading one, writing one to start from, and checking one before a run."""
