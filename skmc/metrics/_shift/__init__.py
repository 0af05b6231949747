"""The steps of ``estimate``: from labelled rows to new rows of another mix."""
