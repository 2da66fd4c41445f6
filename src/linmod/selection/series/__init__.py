"""`auto` for a series: a trend, seasons and inputs, chosen by forecasts from earlier origins."""
