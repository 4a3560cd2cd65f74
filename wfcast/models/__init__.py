"""Networks and the bundle format."""
