"""Tables in; text, HTML and pictures out. Nothing here sees rows or estimators."""
