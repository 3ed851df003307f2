"""Many patients: reading their table, scoring them, and validating a rule on their pathology."""
