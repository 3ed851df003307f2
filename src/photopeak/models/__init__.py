"""Trained networks: their files, cards and runtime."""
