"""Attempts and checks on other machines.

Three things pass between a coordinator and a worker, each by its own way:

- That there is work, and who has it: a Temporal workflow with one activity (`temporal`). Its history holds only names.
- All that must last, the code and the conversation included: a chain of commits on a git remote (`checkpoints`).
- What the agent does, and how it is steered: workflow queries, which Temporal relays and never stores (`protocol`).
"""
