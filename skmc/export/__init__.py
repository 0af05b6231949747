"""Take a repair or a network to where there is no Python."""

from skmc.export._exports import to_onnx, to_sql, to_table

__all__ = ["to_onnx", "to_sql", "to_table"]
