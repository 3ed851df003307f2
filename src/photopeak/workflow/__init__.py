"""Read, work out and write one thing. Every interface comes through here."""
