name: gpusleuth
description: Run a gpusleuth command, and write its report to the job summary.
branding:
  icon: search
  color: green

inputs:
  command:
    description: One of bisect, diff, flake, logs, review and stale, or a search such as "bisect list".
    required: true
  base:
    description: The older revision. It is --base for diff and review, and --good for bisect.
    default: ""
  head:
    description: The newer revision. It is --head for diff and review, and --bad for bisect.
    default: ""
  arguments:
    description: >-
      Further arguments, split at blanks and line ends. Quotes group words, and nothing is
      expanded. Put no text from a pull request here.
    default: ""
  fail-on-finding:
    description: Whether exit status 1 fails the step. An error or "could not tell" always does.
    default: "true"
  annotations:
    description: Whether review shows its findings on the pull request's lines. It needs no token.
    default: "true"
  working-directory:
    description: The folder to run in.
    default: "."
  install:
    description: With false, use the gpusleuth that is on PATH.
    default: "true"
  extras:
    description: The extras to install, separated by commas.
    default: cuda

outputs:
  exit-status:
    description: 0 nothing wrong or culprit found, 1 a finding, 2 bad input, 3 could not tell.
    value: ${{ steps.run.outputs.exit-status }}
  folder:
    description: A folder with report.md, result.json and progress.log.
    value: ${{ steps.run.outputs.folder }}

# Inputs reach the scripts through the environment alone, so that none can become shell code.
runs:
  using: composite
  steps:
    - name: Install uv
      if: inputs.install == 'true'
      uses: astral-sh/setup-uv@v7
      with:
        enable-cache: false
        ignore-empty-workdir: true
        working-directory: ${{ runner.temp }}

    - id: install
      name: Install gpusleuth
      if: inputs.install == 'true'
      shell: bash
      working-directory: ${{ github.action_path }}
      env:
        EXTRAS: ${{ inputs.extras }}
      run: |
        venv="$RUNNER_TEMP/gpusleuth-venv"
        # The runner's Python may be too old, as the 3.10 of ROCm's images is, or may lack venv.
        export UV_PYTHON_PREFERENCE="${UV_PYTHON_PREFERENCE:-only-managed}"
        uv run --quiet --no-project --no-config --python '>=3.11,<3.14' python -m venv "$venv"
        "$venv/bin/python" -m pip install --quiet --disable-pip-version-check ".${EXTRAS:+[$EXTRAS]}"
        printf 'program=%s\npython=%s\n' "$venv/bin/gpusleuth" "$venv/bin/python" >> "$GITHUB_OUTPUT"

    - id: run
      name: Run gpusleuth
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_PROGRAM: ${{ steps.install.outputs.program }}
        INPUT_PYTHON: ${{ steps.install.outputs.python }}
        INPUT_ANNOTATIONS: ${{ inputs.annotations }}
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_BASE: ${{ inputs.base }}
        INPUT_HEAD: ${{ inputs.head }}
        INPUT_ARGUMENTS: ${{ inputs.arguments }}
        INPUT_FAIL_ON_FINDING: ${{ inputs.fail-on-finding }}
      run: |
        folder=$(mktemp -d "$RUNNER_TEMP/gpusleuth-XXXXXX")
        export GPUSLEUTH_HOME="${GPUSLEUTH_HOME:-$RUNNER_TEMP/gpusleuth}"

        # Without -I, Python would import a json.py that the pull request brings.
        pull_request_description() {
          "${INPUT_PYTHON:-python3}" -I -X utf8 \
            -c 'import json; print(json.load(open(0))["pull_request"]["body"] or "")' \
            < "$GITHUB_EVENT_PATH"
        }

        run_gpusleuth() {
          local words more older=--base newer=--head
          read -ra words <<< "$INPUT_COMMAND"
          words+=(--yes --json --output "$folder/report.md")
          if [[ $INPUT_COMMAND == bisect ]]; then older=--good newer=--bad; fi
          if [[ $INPUT_BASE ]]; then words+=("$older=$INPUT_BASE"); fi
          if [[ $INPUT_HEAD ]]; then words+=("$newer=$INPUT_HEAD"); fi
          if [[ $INPUT_COMMAND == review && $INPUT_BASE && $GITHUB_EVENT_NAME == pull_request* ]]; then
            pull_request_description > "$folder/description.md" || return 2
            words+=(--body-file "$folder/description.md")
          fi
          if [[ $INPUT_COMMAND == review && $INPUT_ANNOTATIONS == true ]]; then
            words+=(--annotations "$folder/annotations.txt")
          fi
          # xargs reads quotes as a shell does, and runs nothing that they hold.
          xargs -r printf '%s\0' <<< "$INPUT_ARGUMENTS" > "$folder/arguments" || return 2
          mapfile -d '' more < "$folder/arguments"
          "${INPUT_PROGRAM:-gpusleuth}" "${words[@]}" "${more[@]}" > "$folder/result.json"
        }

        # The runner would obey a `::command::` in a commit's subject or a test's output.
        token=$(cat /proc/sys/kernel/random/uuid)
        echo "::stop-commands::$token"
        status=0
        run_gpusleuth 2>&1 | tee "$folder/progress.log" || status=$?
        printf '\n::%s::\n' "$token"
        if [[ -f $folder/annotations.txt ]]; then cat "$folder/annotations.txt"; fi

        if [[ ! -s $folder/report.md ]]; then
          printf '## gpusleuth gave no answer (exit status %s)\n\n' "$status"
          tail -n 20 "$folder/progress.log" | tr -d '\r' | cut -c 1-2000 | sed 's/^/    /'
        elif (( $(wc -c < "$folder/report.md") > 1000000 )); then
          # GitHub drops a summary of more than 1 MiB.
          printf 'This report is cut short. The output "folder" has all of it.\n\n'
          head -c 1000000 "$folder/report.md" | sed '$d'
        else
          cat "$folder/report.md"
        fi >> "$GITHUB_STEP_SUMMARY"
        printf 'exit-status=%s\nfolder=%s\n' "$status" "$folder" >> "$GITHUB_OUTPUT"

        if [[ $status == 1 && -s $folder/report.md && $INPUT_FAIL_ON_FINDING == false ]]; then
          exit 0
        fi
        exit "$status"
