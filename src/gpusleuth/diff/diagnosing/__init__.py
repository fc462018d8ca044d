"""Say why a function that changed is likely to be slower or faster."""
