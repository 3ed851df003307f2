"""PET/CT studies with masks of their lesions or organs, and anatomies to simulate from."""
