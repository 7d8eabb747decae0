"""The `repertory` command."""
