"""The briefing report: one HTML file with the forecasts, the fires behind them, and how earlier ones did."""
