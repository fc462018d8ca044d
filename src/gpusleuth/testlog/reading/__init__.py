"""From a log's bytes to its results, with one reader from `runners` for each runner."""
