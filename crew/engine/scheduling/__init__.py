"""Which task runs when, and a task's attempts until its change is merged."""
