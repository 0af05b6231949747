"""Render results as text, HTML and plots. Nothing here reads rows or estimators."""
