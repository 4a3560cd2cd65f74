"""Stand-ins for Earth Engine and the open services, on 127.0.0.1."""
