"""Getting the plaintext of TLS while a run is recorded."""
