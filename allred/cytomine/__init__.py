"""The shells that run the engine against a Cytomine server."""
