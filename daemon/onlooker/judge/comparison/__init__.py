"""What a claim says against the bytes in the record, in the same way for every client.

Each comparison gives the difference, or None if the claim holds. It raises `Undecidable` if the
record cannot tell.
"""
