"""Export a fitted model as a table, as SQL or as ONNX, for use without Python."""

from skmc.export._exports import to_onnx, to_sql, to_table

__all__ = ["to_onnx", "to_sql", "to_table"]
