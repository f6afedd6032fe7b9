"""Outlines: what each means, its frame, and the files that hold them."""
