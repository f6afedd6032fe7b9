"""Our points against a person's, and raters against each other."""
