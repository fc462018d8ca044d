"""The public Python interface: one function per command, and its result types."""
