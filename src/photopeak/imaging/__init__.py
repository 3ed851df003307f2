"""Geometry, DICOM, NIfTI and SUV."""
