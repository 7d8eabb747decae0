"""What any part needs of Python and the machine: text, files, seeds and users' code."""
