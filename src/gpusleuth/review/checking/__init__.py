"""Run the rules that a program can check."""
