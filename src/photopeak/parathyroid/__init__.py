"""How likely each parathyroid gland is to be hyperfunctioning, after Yeh et al. (2023).

Scoring must start at once, so only validation and learning import NumPy.
"""
