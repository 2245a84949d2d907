"""Files as tables, judgements and collections."""
