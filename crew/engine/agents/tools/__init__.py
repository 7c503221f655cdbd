"""Tools that start or steer work, and so need the engine."""
