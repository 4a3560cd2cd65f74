"""Why a forecast is what it is: Shapley values, gradients along paths, and Grad-CAM."""
