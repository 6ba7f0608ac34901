"""Getting the secrets and the plaintext of TLS while a run is recorded."""
