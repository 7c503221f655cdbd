"""What users define in files of their own: agents, skills, commands and plans."""
