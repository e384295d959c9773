"""Life-course trajectories from several cohorts."""
