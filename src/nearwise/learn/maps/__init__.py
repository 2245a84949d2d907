"""Maps of the rows themselves, learned without labels. Each can also place new rows."""
