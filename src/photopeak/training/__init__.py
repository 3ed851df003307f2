"""Training the networks. The only package that imports PyTorch."""
