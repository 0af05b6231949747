"""What can be predicted: one ``Estimand`` for each thing, and one file for each.

``_base`` has the interface, ``_choice`` picks the estimand that the options ask for,
and ``_jobs`` says which jobs each one supports.
"""
