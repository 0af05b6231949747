"""Families of auditors: models that predict residuals from binned columns.

An audit tests what they find, and a repair adds it as a correction. Nothing here is
public.
"""
