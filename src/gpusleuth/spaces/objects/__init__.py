"""Search the objects of two builds of one project, by linking mixes of them."""
