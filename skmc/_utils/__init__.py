"""Small helpers that know nothing of multicalibration."""
