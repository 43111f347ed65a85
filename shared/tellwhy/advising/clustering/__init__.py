"""k-means clustering of students' trajectories."""
