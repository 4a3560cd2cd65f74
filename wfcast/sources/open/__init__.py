"""Fetching from services that need no account."""
