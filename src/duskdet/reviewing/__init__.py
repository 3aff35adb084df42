"""A person's decisions on finds and labels, and the data set that follows from them."""
