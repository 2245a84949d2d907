"""From a table to a metric, with a verdict on whether learning helped."""
