"""Where data comes from, and how it enters a workspace."""
