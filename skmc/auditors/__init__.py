"""Families of auditors: residuals in, a correction out. Nothing here is public."""
