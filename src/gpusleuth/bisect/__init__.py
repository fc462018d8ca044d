"""Which commit? Triage, a pure planner, a judge and a store."""
