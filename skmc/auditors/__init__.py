"""The families of auditors, behind one private protocol. Nothing here is public."""
