"""What writes and builds the manual. None of it is installed with Repertory."""
