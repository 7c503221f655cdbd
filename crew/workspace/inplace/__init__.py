"""The worktree in which the lead's commands run, which is kept the same as the user's tree."""
