"""Which model takes a turn, and which one next if it fails."""
