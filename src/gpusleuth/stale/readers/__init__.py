"""Read Ninja and Make folders into one kind of graph, without writing to them."""
