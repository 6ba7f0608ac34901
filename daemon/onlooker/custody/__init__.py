"""Handing evidence on: one file, and the keys that a reader trusts."""
