"""What the user knows to be alike. Each kind answers the questions in `base.Supervision`."""
