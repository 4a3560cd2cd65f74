"""Regions, grids and distances."""
