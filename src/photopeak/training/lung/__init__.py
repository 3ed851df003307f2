"""Training the Organ CNN and the Detection CNN."""
