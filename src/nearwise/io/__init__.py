"""Reading the users' files, and writing tables, answers, models and exports."""
