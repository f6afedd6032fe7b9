"""Tissue microarrays: find and name the cores, match a map, and score each core. It needs only a `Slide`."""
