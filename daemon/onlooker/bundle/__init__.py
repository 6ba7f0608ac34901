"""The bundle: its records, and how it is written, sealed, checked and read."""
