"""One object for each thing that can be predicted."""
