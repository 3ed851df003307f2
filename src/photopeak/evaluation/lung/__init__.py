"""Scoring the outlines of lesions and of organs."""
