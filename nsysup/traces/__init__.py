"""Opening what nsys wrote: a report's header, its SQLite export and that export's tables."""
