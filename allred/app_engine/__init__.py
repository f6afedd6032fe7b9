"""The task that Cytomine's App Engine runs: files in, files out, no server. descriptor.yml declares it."""
