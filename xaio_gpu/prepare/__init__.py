"""What becomes of each column, and the codebook that does it to any rows. Nothing here makes a pass."""
