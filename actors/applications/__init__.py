"""Where traffic starts and ends, and users' own agents."""
