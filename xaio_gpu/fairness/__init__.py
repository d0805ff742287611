"""How a prediction treats groups. `api.py` has the class; the others count, score and word."""
