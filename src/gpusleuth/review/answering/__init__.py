"""Turn findings into comments and a summary that are safe to post."""
