"""One form for environments with several agents, and for the rows that they share."""
