"""numba's compiler, less the work that our kernels have no use for.

numba optimises each function on its own, makes machine code of it, and then does both again in
every caller. A step is only ever part of a kernel, so once is enough. That saves about a third of
a compilation. It builds on numba's internals, so `jit` uses it only with the tested release.
"""

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _KernelLibrary(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        """The passes over the whole module include these."""
        module.data_layout = self._codegen._data_layout


class _StepLibrary(_KernelLibrary):
    @property
    def codegen(self) -> Any:
        """Only a function that runs on its own has an environment to set."""
        return SimpleNamespace(set_env=lambda *_: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class KernelCompiler(Compiler):  # type: ignore[misc]
    library = _KernelLibrary

    def __init__(self, typing: Any, target: Any, _: Any, *rest: Any) -> None:
        library = self.library(target.codegen(), "polars_outliers")
        library.enable_object_caching()
        super().__init__(typing, target, library, *rest)


class StepCompiler(KernelCompiler):
    library = _StepLibrary
