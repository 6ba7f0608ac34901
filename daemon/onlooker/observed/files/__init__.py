"""The files of a run: their names, their changes and their content at any moment."""
