"""The engine for rows in blocks: too many to search in full, on disk, or on a cluster."""
