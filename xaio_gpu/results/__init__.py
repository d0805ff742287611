"""The results of a fit as arrays and tables, and the explaining and checking of new rows."""
