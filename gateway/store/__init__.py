"""The database and the spool: the only place where stages meet. Times are Unix seconds."""
