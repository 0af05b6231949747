"""Turn the values of columns and scores into bins."""
