"""Matching a table in parts, so that its text is never in memory as a whole.

- `hashing` gives each row its hashes, from the bytes of its cells.
- `neighbours` finds the rows that resemble some others, and `sample` takes those to learn from.
- `keys` chooses blocking keys that keep the sample's matches, and `joins` pairs the rows by them.
- `batches` scores those pairs, with the same code as for a small table.

The calling process keeps a few numbers for each row and for each pair.
"""
