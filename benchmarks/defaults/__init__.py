"""What default settings learn. Each run leaves a file in results/, from which the page is drawn."""
