"""A comparison in words, as a row of a table, and as a page."""
