"""The side that drives the run."""
