"""Requests to a Cytomine server, and its records."""
