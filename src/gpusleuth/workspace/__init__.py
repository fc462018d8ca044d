"""Recipes, private worktrees and builds that can be trusted."""
