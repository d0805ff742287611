"""The passes that find out what each column and the target hold, and so how they are to be encoded."""
