# Shows on each pull request what it does to the GPU machine code. It needs no GPU.
name: Kernel diff

on: pull_request

permissions:
  contents: read

concurrency:
  group: kernel-diff-${{ github.ref }}
  cancel-in-progress: true

jobs:
  diff:
    runs-on: ubuntu-24.04
    steps:
      # HEAD is the pull request merged into its base branch, and HEAD^1 is that branch.
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2
          persist-credentials: false

      # Put your own toolchain and options here. Both sides are built with this folder's options.
      - name: Install the toolchain
        run: sudo apt-get update && sudo apt-get install -y nvidia-cuda-toolkit ninja-build
      - name: Configure
        run: cmake -B build -G Ninja -DCMAKE_BUILD_TYPE=Release -DCMAKE_CUDA_ARCHITECTURES=90

      # Replace OWNER and COMMIT with where you keep gpusleuth, and the commit to use.
      - uses: OWNER/gpusleuth@COMMIT
        with:
          command: diff
          base: HEAD^1
          head: HEAD
          arguments: --build-dir build --arch sm_90
          # Changed kernels are for the reviewer to see, and no failure.
          fail-on-finding: false
