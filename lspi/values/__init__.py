"""Q-functions, and the record of where the data gives them evidence."""
