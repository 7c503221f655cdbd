"""Finds a repository's parts and their checks by reading its files. It runs none of them."""
