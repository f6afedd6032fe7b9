"""The readers behind `open_slide`. Each turns one family of files into the levels of a `Pyramid`."""
