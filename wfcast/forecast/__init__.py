"""Training, tiled inference, calibration and scores."""
