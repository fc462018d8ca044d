"""Install Python and conda packages into a private environment."""
