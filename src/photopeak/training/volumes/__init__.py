"""Training the Organ CNN and the Detection CNN, and what all 3D networks share."""
