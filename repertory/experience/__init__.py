"""The one format of experience: rows, blocks and their reports."""
