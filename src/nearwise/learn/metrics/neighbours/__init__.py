"""Methods that shape each row's neighbourhood."""
