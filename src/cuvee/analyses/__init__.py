"""One module for each analysis type."""
