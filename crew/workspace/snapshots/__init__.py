"""Turning files into commits, and commits into files."""
