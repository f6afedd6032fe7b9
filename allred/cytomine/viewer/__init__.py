"""Requests that people make in the viewer, by giving an outline a term."""
