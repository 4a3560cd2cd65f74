"""Model inputs, built the same way for training and prediction."""
