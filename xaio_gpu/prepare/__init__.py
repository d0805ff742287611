"""From the user's table to integer codes, and the labels that name them."""
