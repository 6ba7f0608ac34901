"""Real models' published calls, carried out again by real agents under the recorder."""
