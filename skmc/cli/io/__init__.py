"""Read and write the files of the command, and parse their text."""
