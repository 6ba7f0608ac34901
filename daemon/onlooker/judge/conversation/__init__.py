"""An agent that keeps no log is judged by what it and its model said to each other.

Its tools may have any names, so what a call did is worked out from the record: an argument is the
script that a shell got, or the path and the bytes that were written.
"""
