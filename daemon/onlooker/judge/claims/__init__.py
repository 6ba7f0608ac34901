"""Matching each claim with what the record shows."""
