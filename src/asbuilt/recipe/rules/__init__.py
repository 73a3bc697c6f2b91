"""The lint rules, a file each. A rule is a function from a recipe to its flaws."""

from collections.abc import Callable, Iterable

from asbuilt.recipe.model import Flaw, Recipe
from asbuilt.recipe.rules import (
    batch,
    cuda_coverage,
    masked_test,
    missing_file,
    pytest_selection,
    script_wiring,
    selector,
    shell,
    sibling_pin,
    skip_rpath,
    template,
    variant_config,
)

RULES: dict[str, Callable[[Recipe], Iterable[Flaw]]] = {
    "template": template.check,
    "selector": selector.check,
    "variant-config": variant_config.check,
    "missing-file": missing_file.check,
    "shell": shell.check,
    "batch": batch.check,
    "script-wiring": script_wiring.check,
    "sibling-pin": sibling_pin.check,
    "cuda-coverage": cuda_coverage.check,
    "skip-rpath": skip_rpath.check,
    "pytest-selection": pytest_selection.check,
    "test-masked": masked_test.check,
}
