"""The boosting engine: its loop, its stages, the fit on Dask, and the fitted repair."""
