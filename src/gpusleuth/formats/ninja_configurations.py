"""The configurations of a folder that CMake's "Ninja Multi-Config" generator made."""

import os
import re
from collections import Counter
from collections.abc import Mapping

from gpusleuth.formats.ninja_manifest import Manifest
from gpusleuth.formats.paths import absolute


def built_configurations(root: str, cache: Mapping[str, str]) -> dict[str, Manifest]:
    """The one that was built last comes first. A folder of another generator has none."""
    if cache.get("CMAKE_GENERATOR") != "Ninja Multi-Config":
        return {}
    files = (re.fullmatch(r"build-(.+)\.ninja", name) for name in sorted(os.listdir(root)))
    manifests = {file[1]: Manifest(root, file[0]) for file in files if file}
    outputs = {n: {e.outputs[0] for e in m.edges if e.rule} for n, m in manifests.items()}
    makers = Counter(output for own in outputs.values() for output in own)
    last_built = {}
    for name, made in outputs.items():
        own = (absolute(root, output) for output in made if makers[output] == 1)
        last_built[name] = max(map(os.path.getmtime, filter(os.path.isfile, own)), default=0)
    built = sorted(filter(last_built.get, manifests), key=lambda name: -last_built[name])
    return {name: manifests[name] for name in built}
