"""`photopeak serve`: a DICOM node, its queue of analyses, and the pages for reading them."""
