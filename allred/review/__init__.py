"""A stored result, opened again and scored as a person has changed it."""
