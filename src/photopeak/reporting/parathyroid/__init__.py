"""A patient's score, a cohort's validation and a learned tree, for people to read."""
