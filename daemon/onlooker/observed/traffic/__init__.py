"""The second witness: the record's streams, put through the decoders as they arrive."""
