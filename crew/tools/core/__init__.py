"""What a tool is, and how a call is made."""
