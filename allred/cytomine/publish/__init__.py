"""Putting dots, scores and files on an image, and the ledger of what is ours."""
