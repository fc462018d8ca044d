"""Rerun experiments that tell why a test fails only now and then."""
