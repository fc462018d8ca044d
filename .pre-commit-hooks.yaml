# pre-commit sets unstaged edits aside, so the tracked files hold just what is being committed.
- id: gpusleuth-review
  name: gpusleuth review
  description: Review the staged change for GPU bugs, or against a project's checklist.
  entry: gpusleuth review --working-copy --no-untracked
  args: [--profile, cuda-hip]
  language: python
  pass_filenames: false
  stages: [pre-commit]
  # Findings that do not block the commit are still shown.
  verbose: true
