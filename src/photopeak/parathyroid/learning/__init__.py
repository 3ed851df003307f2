"""The paper's learner: a forest, a search for three variables, and one pruned tree."""
