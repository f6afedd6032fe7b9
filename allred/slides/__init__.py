"""Pixels: the `Slide` protocol, readers of local files, tissue finding and tiling."""
