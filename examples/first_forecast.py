"""From FIRMS files to tomorrow's map: python examples/first_forecast.py REGION FILE..."""

import sys

import wfcast

region, *files = sys.argv[1:]
wfcast.ingest(files, region=region)
(forecast,) = wfcast.predict()
print(f"{forecast.expected_cells:.0f} cells with fire expected on {forecast.date}")
print(forecast.path)
