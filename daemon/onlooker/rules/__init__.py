"""Rule files, the facts that they can test, and the engine that applies them."""
