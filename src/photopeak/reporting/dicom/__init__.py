"""Results as DICOM objects. Importing these modules loads highdicom, which is slow."""
