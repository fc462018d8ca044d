"""A file per command: parse, call, show. The only code that prints, prompts or exits."""
