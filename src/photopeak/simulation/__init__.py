"""Simulated PET/CT with known truth, for training, tests and the demo."""
