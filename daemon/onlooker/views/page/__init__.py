"""The replay page: one document, served on loopback or saved as a file."""
