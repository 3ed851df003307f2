"""Importing a model that nnU-Net v2 trained."""
