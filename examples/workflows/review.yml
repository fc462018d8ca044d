# Reviews each pull request, and shows the findings as annotations. It runs none of its code.
name: Review

on:
  pull_request:
    # Some rules read the description, so an edit to it counts.
    types: [opened, edited, reopened, synchronize]

permissions:
  contents: read

concurrency:
  group: review-${{ github.ref }}
  cancel-in-progress: true

jobs:
  review:
    runs-on: ubuntu-24.04
    steps:
      # The review starts at the merge-base, which a shallow clone lacks.
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false

      # Replace OWNER and COMMIT with where you keep gpusleuth, and the commit to use.
      - uses: OWNER/gpusleuth@COMMIT
        with:
          command: review
          base: origin/${{ github.base_ref }}
          head: ${{ github.event.pull_request.head.sha }}
          # For CUDA and HIP code, use --profile cuda-hip.
          arguments: --profile llvm
          extras: ""
