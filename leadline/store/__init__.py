"""The database, which is the record: its tables, and what may be done to them."""
