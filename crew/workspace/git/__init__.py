"""Running git, and the repository's objects, merges and branches."""
