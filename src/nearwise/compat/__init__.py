"""The interfaces of other libraries, on nearwise's learners."""
