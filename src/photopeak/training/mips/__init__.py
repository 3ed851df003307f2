"""Training the 2D networks, which see MIPs."""
