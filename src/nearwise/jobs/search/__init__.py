"""Search that learns from judged queries."""
