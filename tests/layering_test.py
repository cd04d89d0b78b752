"""Holds includes to one direction, and each outside library to the folders that may use it."""

import re
import unittest
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]

# Each layer may include itself and the layers of lower rank.
RANKS = {
    "kernels/": 0,
    "models/": 0,
    "runtime/base/": 1,
    "runtime/model/": 2,
    "runtime/cache/": 3,
    "runtime/text/": 3,
    "runtime/decode/": 4,
    "runtime/include/": 0,
    "runtime/conversation/": 5,
    "runtime/api/": 6,
    "tools/support/program/": 7,
    "tools/support/files/": 8,
    "tools/support/convert/": 9,
    "tools/support/schema/": 9,
    "tools/support/template/": 9,
    "tools/support/chat/": 10,
    "tools/support/hub/": 10,
    "tools/support/engine/": 11,
    "tools/support/api/shears_support.h": 0,
    "tools/support/api/": 12,
    "tools/server/": 12,
    "tools/cli/": 13,
    "tools/lab/measure/": 14,
    "tools/lab/": 15,
    "tools/main.cpp": 16,
}

# What users run a model with knows the library only by its public header.
ON_THE_PUBLIC_API = ("tools/support/engine/", "tools/server/", "tools/cli/")
# `pull` and `convert` run no model. They write its file, and so share the library's code for that.
WRITES_MODEL_FILES = "tools/cli/models.cpp"
# Of all the tools, only the measuring commands look inside these.
INSIDE_THE_ENGINE = ("runtime/decode/", "runtime/conversation/", "runtime/api/")

# The library reaches the operating system only here, so that a port starts in one place. The
# kernels lie below it, and ask for the CPU's features themselves.
SYSTEM = "runtime/base/system/"
CALLS_THE_SYSTEM = (SYSTEM, "kernels/dispatch.cpp", "tools/")
SYSTEM_HEADER = re.compile(r"(sys|linux|asm)/|(dlfcn|fcntl|libgen|pthread|sched|unistd)\.h")

# The only folders that may include the headers that start so.
HOMES: dict[str, str | tuple[str, ...]] = {
    "omp.h": SYSTEM,
    "dnnl": "runtime/decode/",
    "oneapi/": "runtime/decode/",
    "utf8proc.h": ("runtime/text/", "tools/support/template/"),
    "xsimd/": "kernels/",
    "CLI/": "tools/support/program/",
    "curl/": "tools/support/hub/",
    "histedit.h": "tools/cli/",
    "http_parser.h": "tools/server/",
    "nlohmann/": "tools/",
    "openssl/": "tools/support/files/",
}

INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)')
DEFINED_CLASS = re.compile(r"^(?:class|struct) (\w+) (?:final )?[:{]", re.M)
OPENMP_PRAGMA = re.compile(r'\s*#\s*pragma\s+omp\b|.*_Pragma\s*\(\s*"omp\b')


def layer_of(path: str) -> str | None:
    return next((layer for layer in RANKS if path.startswith(layer)), None)


def may_include(path: str, layer: str, header: str, quoted: bool) -> bool:
    if ".." in header:
        return False
    target = layer_of(header)
    if SYSTEM_HEADER.match(header):
        return path.startswith(CALLS_THE_SYSTEM)
    if target is None:
        homes = [home for start, home in HOMES.items() if header.startswith(start)]
        # Our own headers are named from the top of the tree.
        return not quoted and all(path.startswith(home) for home in homes)
    if layer.startswith("tools/") and not layer.startswith("tools/lab/"):
        is_private = not target.startswith(("tools/", "runtime/include/"))
        if is_private and layer in ON_THE_PUBLIC_API and path != WRITES_MODEL_FILES:
            return False
        if target in INSIDE_THE_ENGINE:
            return False
    return target == layer or RANKS[target] < RANKS[layer]


def violations(path: str, text: str) -> Iterator[str]:
    layer = layer_of(path)
    if layer is None:
        yield f"{path} is in no layer"
        return
    for number, line in enumerate(text.splitlines(), 1):
        if found := INCLUDE.match(line):
            allowed = may_include(path, layer, found[2], quoted=found[1] == '"')
        else:
            allowed = path.startswith(SYSTEM) or not OPENMP_PRAGMA.match(line)
        if not allowed:
            yield f"{path}:{number}: {line.strip()}"


class LayeringTest(unittest.TestCase):
    def test_the_tree_keeps_to_its_layers(self) -> None:
        sources = {
            str(path.relative_to(ROOT)): path.read_text()
            for top in ("kernels", "models", "runtime", "tools")
            for path in (ROOT / top).rglob("*")
            if path.suffix in (".h", ".cpp", ".c", ".inc")
        }
        self.assertIn("runtime/base/arena.cpp", sources)
        found = [line for path, text in sources.items() for line in violations(path, text)]
        self.assertFalse(found, "\n".join(["these break the layering:", *found]))

    def test_no_two_headers_define_a_class_of_one_name(self) -> None:
        """The linker would silently take the inline functions of one for the other."""
        homes: dict[str, Path] = {}
        for top in ("models", "runtime", "tools", "tests/support", "tests/runtime", "tests/tools"):
            for path in (ROOT / top).rglob("*.h"):
                for name in DEFINED_CLASS.findall(path.read_text()):
                    self.assertEqual(homes.setdefault(name, path), path, name)
        self.assertIn("Arena", homes)

    def test_each_kind_of_violation_is_caught(self) -> None:
        for path, line in [
            ("kernels/a.h", '#include "runtime/base/status.h"'),
            ("kernels/a.h", '#include "models/architecture.h"'),
            ("runtime/base/a.h", '#include "runtime/model/gguf.h"'),
            ("runtime/text/a.h", '#include "runtime/cache/b.h"'),
            ("runtime/cache/a.h", "#include <runtime/decode/b.h>"),
            ("runtime/decode/a.h", '  #  include "tools/support/program/flags.h"'),
            ("runtime/base/a.h", '#include "runtime/base/../model/gguf.h"'),
            ("tools/lab/a.cpp", '#include "tests/support/skip.h"'),
            ("runtime/decode/a.cpp", "#include <omp.h>"),
            ("runtime/base/a.cpp", "#include <unistd.h>"),
            ("runtime/model/a.cpp", "#include <sys/mman.h>"),
            ("runtime/decode/a.cpp", "#pragma omp parallel for"),
            ("tools/lab/a.cpp", "#include <oneapi/dnnl/dnnl.h>"),
            ("runtime/model/a.cpp", "#include <nlohmann/json.hpp>"),
            ("runtime/model/a.cpp", "#include <curl/curl.h>"),
            ("runtime/text/a.cpp", "#include <CLI/CLI.hpp>"),
            ("runtime/elsewhere/a.cpp", ""),
            ("tools/elsewhere/a.cpp", ""),
            ("tools/cli/a.cpp", '#include "runtime/text/encoder.h"'),
            ("tools/server/a.cpp", '#include "runtime/base/limits.h"'),
            ("tools/support/engine/a.h", '#include "kernels/kernels.h"'),
            ("tools/support/hub/a.cpp", '#include "runtime/decode/engine.h"'),
            ("tools/support/files/a.h", '#include "tools/support/hub/cache.h"'),
            ("tools/cli/a.cpp", '#include "tools/lab/measure/sample.h"'),
            ("tools/server/a.cpp", "#include <curl/curl.h>"),
        ]:
            with self.subTest(path=path, line=line):
                self.assertEqual(len(list(violations(path, line))), 1)


if __name__ == "__main__":
    unittest.main()
