"""What the user knows to be alike: labels, pairs, triplets, quadruplets and chunks."""
