"""What a person can ask for: score, rescore, edit dots, compare, train."""
