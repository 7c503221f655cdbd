"""What a tool is, which tools an agent gets, and how a call is made."""
