"""The cage. The caller builds its namespaces, and the recorder sets its limits.

Both are done before the command is enrolled, so none of it is in the record.
"""
