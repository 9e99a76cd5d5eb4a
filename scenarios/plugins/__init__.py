"""Users' own classes: finding them, their options, and how they travel."""
