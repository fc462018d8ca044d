# Reviews each pull request, posts the comments, and answers the threads of its earlier reviews.
#
# pull_request_target gives a token that can comment on pull requests from forks. That is safe only
# while no step checks out or runs the pull request's code, so add none that does.
name: Review and post

on:
  pull_request_target:
    types: [opened, edited, reopened, synchronize]

permissions: {}

# A run that is posting finishes first, so that the next one sees its comments.
concurrency:
  group: review-${{ github.event.number }}

jobs:
  review:
    name: gpusleuth review
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      pull-requests: read
      checks: read
      statuses: read
    steps:
      # This is the base repository's branch. gpusleuth reads the pull request from git's objects.
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0

      # Replace OWNER and COMMIT with where you keep gpusleuth, and the commit to use.
      - id: review
        uses: OWNER/gpusleuth@COMMIT
        env:
          GH_TOKEN: ${{ github.token }}
        with:
          command: review
          arguments: --pr ${{ github.event.number }} --profile cuda-hip
          annotations: false
          extras: ""

      # A review that asks for changes, or is incomplete, fails this job and is still posted.
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: review
          path: ${{ steps.review.outputs.folder }}/result.json
          retention-days: 1

  post:
    name: gpusleuth post
    needs: review
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: review

      - name: Post the review
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          NUMBER: ${{ github.event.number }}
          HEAD: ${{ github.event.pull_request.head.sha }}
        run: |
          python3 -I - <<'PYTHON'
          import json, os, pathlib, subprocess, sys

          MARKER = "\n\n<!-- claude-pr-review-marker:v1 -->"
          PULL, HEAD = f"pulls/{os.environ['NUMBER']}", os.environ["HEAD"]

          def github(resource, **fields):
              command = ["gh", "api", "repos/{owner}/{repo}/" + resource]
              command += ["--input", "-"] if fields else []
              return json.loads(subprocess.check_output(command, input=json.dumps(fields).encode()))

          result = pathlib.Path("result.json").read_bytes()
          if not result:
              sys.exit("The review gave no answer to post.")
          answer = json.loads(result)
          if github(PULL)["head"]["sha"] != HEAD:
              print("The pull request has moved on, and the next run posts its review.")
              sys.exit()

          for comment in answer["inline_comments"]:
              place = {"commit_id": HEAD, "path": comment["path"]}
              body = comment["body"]
              fix = f"\n\n```suggestion\n{comment['suggestion']}\n```" if "suggestion" in comment else ""
              try:
                  github(f"{PULL}/comments", **place, line=comment["line"], side="RIGHT", body=body + fix + MARKER)
              except subprocess.CalledProcessError:
                  # A binary or merely renamed file has no line in the diff.
                  github(f"{PULL}/comments", **place, subject_type="file", body=body + MARKER)

          for update in answer["thread_updates"]:
              action = "clarify" if update["type"] == "clarify" else "resolve"
              body = update.get("body", "Resolved -- addressed.") + MARKER
              body += f"\n<!-- claude-pr-review-action:{action} -->"
              github(f"{PULL}/comments/{update['claude_comment_id']}/replies", body=body)
              if "human_reply_id" in update:
                  github(f"pulls/comments/{update['human_reply_id']}/reactions", content="+1")

          # Always as a comment: the bot neither approves a pull request nor blocks it.
          body = f"**Verdict: {answer['verdict']}**\n\n{answer['summary']}{MARKER}"
          github(f"{PULL}/reviews", commit_id=HEAD, event="COMMENT", body=body)
          PYTHON
