"""The figures of summary.json and series.json, and the verdict on them."""
