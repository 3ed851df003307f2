"""From a PET series to body-weight SUV, with its derivation."""
