"""The results of a check test by test, from the report of whichever runners its command starts.

Every runner's report is switched on through the environment, so the command stays as the user wrote it.
"""
