"""What a run did, derived from its events: processes, files, traffic, nonces and gaps."""
