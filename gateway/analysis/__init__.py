"""Images in, a Result out. No database and no network."""
