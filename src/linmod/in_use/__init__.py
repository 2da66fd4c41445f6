"""What follows a prediction: its parts, totals, the effect of a change, and drift."""
