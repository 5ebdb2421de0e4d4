"""These modules predict when RAM, a card's memory or a disk will be full."""
