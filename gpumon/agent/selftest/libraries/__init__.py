"""These modules work out which libraries a framework needs, and whether it will find them."""
