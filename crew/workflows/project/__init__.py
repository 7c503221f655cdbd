"""A whole product, from an interview to a retrospective.

A project is one run, and one document (`state`) in a store that any process may change. The user changes it through
`actions`. `next_actions` reads from it what is to be done, and the run's driver does that until only a gate is left.
"""
