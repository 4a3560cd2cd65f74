"""The files that users open: COGs, STAC items, styles and pictures."""
