"""Scoring models against labels, without PyTorch."""
