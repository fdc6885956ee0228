"""Import-only stand-in for sgl_kernel: every name resolves, and any call raises.

It also puts short_convolution.py in the place of the module that a hybrid model would call.

Python imports a module of this name at start-up, so it reaches SGLang's worker processes too.
"""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import NoReturn


class Missing(ModuleType):
    __path__: list[str] = []  # noqa: RUF012 (it marks a package, and nothing writes to it)

    def __getattr__(self, name: str) -> "Missing":
        if name.startswith("__"):
            raise AttributeError(name)
        return Missing(f"{self.__name__}.{name}")

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError(f"{self.__name__} is a stand-in and was called")


class Finder(MetaPathFinder, Loader):
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.split(".")[0] == "sgl_kernel":
            return ModuleSpec(name, self, is_package=True)
        if name == "sglang.srt.layers.attention.mamba.causal_conv1d":
            return spec_from_file_location(name, Path(__file__).with_name("short_convolution.py"))
        return None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return Missing(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        # The real package registers operators with PyTorch, which some modules name on import.
        import_module("torch").ops.sgl_kernel = Missing("torch.ops.sgl_kernel")


sys.meta_path.insert(0, Finder())
