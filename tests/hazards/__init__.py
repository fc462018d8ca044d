"""Seeded git histories whose culprit is known, and hidden by users' ordinary habits.

`model` is the program and its history, `catalog` the hazards, `world` puts a history on disk, and
`grading` marks an answer. The tests and the benchmarks share this.
"""
