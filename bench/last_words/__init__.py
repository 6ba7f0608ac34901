"""How well real last messages are read. Run it with `python -m bench.last_words`."""
