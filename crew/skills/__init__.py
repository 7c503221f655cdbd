"""Getting skills from git repositories, and keeping them up to date."""
