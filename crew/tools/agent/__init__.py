"""An agent's memory, skills, and its reports and questions to others."""
