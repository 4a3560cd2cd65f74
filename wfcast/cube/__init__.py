"""The workspace: what it stores, and the lazy view of it."""
