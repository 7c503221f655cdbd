"""An agent's turn: its prompt, its tools, its delegates and its background jobs."""
