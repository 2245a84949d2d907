"""Record linkage: finding the rows, in one table or between two, that stand for one entity.

The files follow the field's usual steps:

- Reading. `columns` pairs and types the columns, `cells` gives each value one spelling, and
  `records` numbers the values and makes equal rows one record.
- Blocking. `candidates` finds the few records that each one is compared with.
- Comparison. `similarities` gives each pair its level of agreement and its other measures.
- Scoring. `distance` weighs those into the log-odds of a match. `unlabelled` learns the weights
  without answers, by `latent_classes` or by `texts`, and `training` fits them to `examples`.
- Clustering. `linking` scores the pairs that matter, and `entities` groups the records.

An array of `pairs` has one row of two record numbers for each pair.
"""
