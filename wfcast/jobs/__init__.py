"""The public functions that serve every kind of model: they read the request and hand it on."""
