"""Fetching from Google Earth Engine."""
