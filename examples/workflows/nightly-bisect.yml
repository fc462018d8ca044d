# When the nightly run fails, bisects from the last night on which it passed.
name: Bisect the nightly

on:
  workflow_run:
    # The `name` of your nightly workflow.
    workflows: [Nightly]
    types: [completed]

permissions:
  actions: read
  contents: read

concurrency:
  group: nightly-bisect

jobs:
  bisect:
    # Only a scheduled run counts: a fork could give a workflow of its own the same name.
    if: github.event.workflow_run.conclusion == 'failure' && github.event.workflow_run.event == 'schedule'
    # Use the runner and the toolchain that the nightly run has.
    runs-on: ubuntu-24.04
    timeout-minutes: 360
    steps:
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.workflow_run.head_sha }}
          fetch-depth: 0
          submodules: recursive
          persist-credentials: false

      - id: passed
        name: Find the last night that passed
        env:
          GH_TOKEN: ${{ github.token }}
          WORKFLOW: ${{ github.event.workflow_run.workflow_id }}
        run: |
          sha=$(gh run list --workflow "$WORKFLOW" --event schedule --status success --limit 1 \
            --json headSha --jq '.[].headSha')
          if [[ -z $sha ]]; then
            echo "No nightly run has passed, so there is no good commit." | tee -a "$GITHUB_STEP_SUMMARY"
            exit 1
          fi
          echo "sha=$sha" >> "$GITHUB_OUTPUT"

      # Replace OWNER and COMMIT with where you keep gpusleuth, and the commit to use.
      - id: bisect
        uses: OWNER/gpusleuth@COMMIT
        with:
          command: bisect
          base: ${{ steps.passed.outputs.sha }}
          head: ${{ github.event.workflow_run.head_sha }}
          # Put your own commands here, or leave them out if you have a gpusleuth.toml.
          arguments: >-
            --configure 'cmake -B build -G Ninja'
            --build 'cmake --build build'
            --test 'ctest --test-dir build --output-on-failure'

      - name: Keep the report and the logs
        if: always() && steps.bisect.outputs.folder != ''
        uses: actions/upload-artifact@v4
        with:
          name: bisect
          path: |
            ${{ steps.bisect.outputs.folder }}
            ${{ runner.temp }}/gpusleuth/*/runs/*/logs
