"""The state of an online learner, which takes one judgement at a time."""
