"""Files and commands: git, worktrees, snapshots, the sandbox and the shell, each built on those before it."""
