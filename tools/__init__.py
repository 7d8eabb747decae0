"""What builds the manual, and packs wheels. None of it is installed with Repertory."""
