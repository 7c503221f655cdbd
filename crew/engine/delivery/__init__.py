"""Getting changes onto a branch and into the user's files, and out again."""
