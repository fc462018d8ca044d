"""Have a model judge the other rules."""
