"""Writes _native.pyi into the built package, whose folder is the one argument."""

import importlib
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

from nanobind.stubgen import StubGen


class Stubs(StubGen):
    def put_function(
        self, fn: Callable[..., Any], name: str | None = None, parent: object = None
    ) -> None:
        if name in ("__eq__", "__ne__"):  # they give tensors, as in NumPy
            self.write_ln(
                f"def {name}(self, other: object, /) -> Tensor: ...  # type: ignore[override]\n"
            )
        elif isinstance(fn, types.BuiltinFunctionType):  # an op
            signature, summary = (fn.__doc__ or "").split("\n\n", 1)
            self.put_nb_overload(fn, ("def " + signature, summary, None), name)
        else:
            super().put_function(fn, name, parent)


def main(package: Path) -> None:
    sys.path.insert(0, str(package.parent))
    module = importlib.import_module("tensoryard._native")
    stubs = Stubs(module, include_private=True)
    stubs.put(module)
    (package / "_native.pyi").write_text(stubs.get(), encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
