"""Every study of an archive, on this machine or on a cluster."""
