"""Finding code by name, pattern, syntax or plain words."""
