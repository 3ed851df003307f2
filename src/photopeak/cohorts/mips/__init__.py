"""Patients as MIPs with labels."""
