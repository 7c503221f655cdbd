"""The folders in which tasks and checks work."""
