"""Read, check and split the arguments that hold rows: X, y, scores and weights."""
