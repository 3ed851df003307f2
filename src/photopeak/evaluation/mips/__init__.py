"""Scoring the identity check and the second reader."""
