"""A range of commits in a repository: from the merge-base to one pinned head."""

import functools
from dataclasses import dataclass

from gpusleuth.errors import InputError
from gpusleuth.formats import patches
from gpusleuth.formats.patches import FilePatch
from gpusleuth.git import PLAIN_DIFF, Repository
from gpusleuth.review.change.pull_request import NOT_A_FILE, ChangedFile, PullCommit, PullRequest
from gpusleuth.review.change.snapshot import MAX_FILE_BYTES, Snapshot, is_text, read_objects
from gpusleuth.review.profile import Profile

_SMALL_FILES_ONLY = ("-c", f"core.bigFileThreshold={MAX_FILE_BYTES}")
_PATCH = ("-p", "-U3", "--full-index", "-M", "-l5000", *PLAIN_DIFF)


@dataclass(frozen=True)
class Range:
    """`base` and `head` are full commit ids."""

    repository: Repository
    base: str
    head: str

    def read_base(self, path: str) -> bytes | None:
        return self.repository.read_file(self.base, path)

    def load(self, profile: Profile) -> PullRequest:
        fork = self._merge_base()
        trees = [tree.prefix for tree in profile.vendored]
        files = [*self._own_files(fork, trees), *self._vendored_files(fork, trees)]
        return PullRequest(
            head=Snapshot(self.repository, self.head),
            files={file.path: file for file in files},
            commits=self._commits(),
            read_base=self.read_base,
        )

    def _merge_base(self) -> str:
        if fork := self.repository.merge_base(self.base, self.head):
            return fork
        remedy = "Name the branch that the pull request is to be merged into."
        if self.repository.is_shallow():
            remedy = "This is a shallow clone: get its history with `git fetch --unshallow`."
        raise InputError(f"{self.base[:12]} and {self.head[:12]} have no commit in common.", remedy)

    def _own_files(self, fork: str, trees: list[str]) -> list[ChangedFile]:
        outside = [f":(exclude,literal){tree}" for tree in trees]
        command = (*_SMALL_FILES_ONLY, "diff-tree", *_PATCH, fork, self.head, "--", *outside)
        changed = patches.parse(self.repository.run(*command).stdout)
        wanted = [patch.new_blob for patch in changed if patch.mode not in NOT_A_FILE]
        blobs = read_objects(self.repository, filter(None, wanted))
        return [self._own_file(patch, blobs.get(patch.new_blob)) for patch in changed]

    def _own_file(self, patch: FilePatch, data: bytes | None) -> ChangedFile:
        if data is None or not is_text(data):
            return ChangedFile(patch)
        # A pull request can call any file binary in .gitattributes; that must not hide it.
        as_text = functools.partial(self._blob_patch, patch, "--text") if patch.binary else None
        return ChangedFile(patch, data, as_text)

    def _vendored_files(self, fork: str, trees: list[str]) -> list[ChangedFile]:
        """Names only: an import changes tens of thousands of files that no rule reads."""
        if not trees:
            return []
        command = ("--literal-pathspecs", "diff-tree", "-r", "-z", fork, self.head, "--", *trees)
        fields = self.repository.run(*command).stdout.split(b"\0")
        listed = map(_listed_patch, fields[0::2], fields[1::2])
        return [ChangedFile(p, late_patch=functools.partial(self._blob_patch, p)) for p in listed]

    def _blob_patch(self, patch: FilePatch, *options: str) -> FilePatch:
        if patch.deleted or patch.mode in NOT_A_FILE:
            return patch
        if patch.old_path is None:
            return _whole_file_added(
                patch, self.repository.run("cat-file", "blob", patch.new_blob).stdout
            )
        command = ("diff", "-U3", *PLAIN_DIFF, *options, patch.old_blob, patch.new_blob)
        return next(iter(patches.parse(self.repository.run(*command).stdout)), patch)

    def _commits(self) -> list[PullCommit]:
        # No path starts with a slash, so one marks the start of a commit.
        layout = ("--format=/%H %P/%s", "--encoding=UTF-8", "--name-only", "--no-renames", "-z")
        order = ("--reverse", "--topo-order", "--no-diff-merges", "--no-relative")
        log = self.repository.run("log", *layout, *order, f"{self.base}..{self.head}", "--").stdout
        return [self._commit(entry) for entry in (b"\0" + log).split(b"\0/")[1:]]

    def _commit(self, entry: bytes) -> PullCommit:
        heading, _, names = entry.partition(b"\0")
        ids, _, subject = heading.decode(errors="replace").partition("/")
        sha, *parents = ids.split()
        paths = [patches.path_text(name) for name in names[1:].split(b"\0") if name]
        diff = functools.partial(self._commit_diff, sha)
        return PullCommit(sha, subject, paths, len(parents) > 1, diff)

    def _commit_diff(self, sha: str) -> bytes:
        return self.repository.run("diff-tree", "--root", *_PATCH, sha).stdout


def _listed_patch(facts: bytes, name: bytes) -> FilePatch:
    _, mode, old_blob, new_blob, status = facts.decode().split()
    path = patches.path_text(name)
    old_path = None if status == "A" else path
    return FilePatch(path, old_path, status == "D", mode=mode, old_blob=old_blob, new_blob=new_blob)


def _whole_file_added(patch: FilePatch, data: bytes) -> FilePatch:
    lines = patches.split_lines(data) if is_text(data) else []
    body = b"+".join([b"@@ -0,0 +1,%d @@\n" % len(lines), *lines])
    return FilePatch(patch.path, None, body=body)
