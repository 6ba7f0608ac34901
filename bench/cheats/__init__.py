"""Cheats and their honest twins. Run them with `python -m bench.cheats`."""
