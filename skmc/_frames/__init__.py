"""Read the columns of any frame or array, in memory or in partitions on Dask."""
