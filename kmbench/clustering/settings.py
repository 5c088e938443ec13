"""The options of `cluster`, with their defaults and valid ranges."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from kmbench.core.method import Method
from kmbench.data.recipes import RECIPES
from kmbench.data.steps import Step, parse_step
from kmbench.errors import InputError
from kmbench.plugins.catalogue import Catalogue, PluginFiles
from kmbench.validation import declared_by, validate
from kmbench.yaml_document import YamlDocument

MAX_CLUSTERS = 200


@dataclass(frozen=True)
class ClusterSettings:
    """The options that affect the result of `cluster`."""

    k: Annotated[int, Field(ge=1, le=MAX_CLUSTERS)] | None = None  # None: the recommended k
    k_max: Annotated[int, Field(ge=2, le=MAX_CLUSTERS)] | None = None
    preprocess: Any = "auto"  # a recipe's name, or steps as in a config
    algorithm: Any = None  # as in a config; by default the search of `auto`
    alpha: Annotated[float, Field(ge=0.001, le=0.5)] = 0.01
    resamples: Annotated[int, Field(ge=10, le=2000)] | None = None
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    # Columns of the sample sheet.
    batch: str | None = None
    subject: str | None = None
    survival: tuple[str, str] | None = None  # the time and the status

    @classmethod
    def validated(cls, **given: Any) -> "ClusterSettings":
        return cls(**validate(declared_by(cls), given, noun="option"))

    def steps(self) -> str | list[Step]:
        """Return a recipe's name or a list of steps. Text is YAML, with optional brackets."""
        given = self.preprocess
        if isinstance(given, str):
            if (name := given.lower().replace("ise", "ize")) in ("auto", *RECIPES):
                return name
            given = _from_yaml("preprocess", given if given.lstrip()[:1] == "[" else f"[{given}]")
        return list(map(parse_step, given if isinstance(given, list | tuple) else [given]))

    def method(self, plugins: PluginFiles = ()) -> Method | None:
        """Return the requested algorithm, or None for the default search."""
        given = self.algorithm
        if isinstance(given, str):
            given = _from_yaml("algorithm", given)
        if given in (None, "auto"):
            return None
        parameters = dict(given) if isinstance(given, Mapping) else {"name": given}
        if not isinstance(name := parameters.pop("name", None), str):
            raise InputError("write an algorithm as 'kmeans', or as '{name: kmeans, init: forgy}'")
        for key in "label", "trials":  # these keys apply only to a benchmark
            parameters.pop(key, None)
        method = Catalogue(plugins).find(name).configure(parameters)
        if method.chooses_k:
            raise InputError(
                f"{name} chooses its own k, but cluster compares several values of k; "
                "name an algorithm that takes k, such as kmeans"
            )
        return method


def _from_yaml(option: str, text: str) -> Any:
    return YamlDocument.parse(option, text.encode(errors="replace")).content
