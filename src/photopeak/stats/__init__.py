"""Intervals, diagnostic accuracy, ROC and agreement."""
