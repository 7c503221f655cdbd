"""The side that runs attempts and checks for others."""
