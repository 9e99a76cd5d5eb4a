"""Everything that reads a run folder. A folder is data: nothing here runs code from it."""
