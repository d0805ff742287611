"""Counts and scores how a prediction treats groups."""
