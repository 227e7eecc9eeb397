"""Write docs/api.md from the public names' signatures and docstrings."""

import inspect
from collections.abc import Iterator
from importlib import import_module
from itertools import groupby
from pathlib import Path
from typing import Any

from lspi._utils.docstrings import parameter_texts

PAGE = Path(__file__).with_name("api.md")
MODULES = ("", ".agents", ".features", ".wrappers", ".planning", ".solvers", ".plots", ".recipes")
_PLUMBING = """
    active choose choose_one from_saved observing play random_steps raw saved_as
    suited_to ties to_saved unit_points without_choices
""".split()  # noqa: SIM905
_FIRST = ("Agent", "Simulator", "Basis", "LSPI", "QLearning", "TeamLSPI", "MinimaxLSPI", "Recorder")
"""Methods that several classes share are described under the first of these that has them."""
_INTRODUCTION = """# API reference

`python docs/build_api.py` writes this page from the docstrings. A method or a parameter that
several names share is described once.
"""


def public_methods(kind: type) -> Iterator[tuple[str, Any]]:
    """The methods and properties that we wrote and documented, as plain functions."""
    for name in sorted(name for name in dir(kind) if not name.startswith("_")):
        member = inspect.getattr_static(kind, name)
        function = getattr(member, "fget", None) or getattr(member, "__func__", member)
        ours = inspect.isfunction(function) and function.__module__.startswith("lspi.")
        if ours and (function.__doc__ or name == "fit") and name not in _PLUMBING:
            yield name, function


def _signature(function: Any) -> str:
    shown = inspect.signature(function)
    kept = [p.replace(annotation=p.empty) for p in shown.parameters.values() if p.name != "self"]
    return str(shown.replace(parameters=kept, return_annotation=shown.empty))


def _summary(documented: Any) -> str:
    return (inspect.getdoc(documented) or "").partition("\n\nParameters\n")[0]


def _parameters(documented: Any, owner: str, described: dict[Any, str]) -> Iterator[str]:
    earlier: dict[str, list[str]] = {}
    own: dict[str, list[str]] = {}
    for name, text in parameter_texts(documented).items():
        text = " ".join(text.split())
        # A short text is as quick to repeat as to refer to.
        home = described.setdefault((name, text), owner) if len(text) > 30 else owner
        group = own.setdefault(text, []) if home == owner else earlier.setdefault(home, [])
        group.append(f"`{name}`")
    yield from (f"- {', '.join(names)}: {text}" for text, names in own.items())
    yield from (f"- {', '.join(names)}: as for `{home}`" for home, names in earlier.items())


def _methods(kind: type, described: dict[Any, str]) -> Iterator[str]:
    inherited: dict[str, list[str]] = {}
    for name, function in public_methods(kind):
        if function in described:
            inherited.setdefault(described[function], []).append(f"`{name}`")
            continue
        described[function] = kind.__name__
        is_property = isinstance(inspect.getattr_static(kind, name), property)
        call = "" if is_property else _signature(getattr(kind, name))
        yield f"- `{name}{call}` {' '.join(_summary(function).split())}".rstrip()
        yield from (
            f"  {line}" for line in _parameters(function, f"{kind.__name__}.{name}", described)
        )
    yield from (f"- As `{owner}`: {', '.join(names)}" for owner, names in inherited.items())


def _entry(name: str, value: Any, described: dict[Any, str]) -> str:
    is_class, text = inspect.isclass(value), _summary(value)
    generated = text.startswith(f"{name}(") and text.endswith(")")
    assert value.__doc__ and not generated, f"{name} has no docstring"
    bare = is_class and (issubclass(value, Exception) or inspect.isabstract(value))
    parameters = "\n".join(_parameters(value, name, described))
    methods = "\n".join(_methods(value, described)) if is_class else ""
    call = f"`{name}{'' if bare else _signature(value)}`"
    parts = [f"### {name}", call, text, parameters, methods and "Methods:", methods]
    return "\n\n".join(filter(None, parts)) + "\n"


def render() -> str:
    homes: dict[Any, tuple[str, str]] = {}
    for module in (import_module(f"lspi{suffix}") for suffix in MODULES):
        for name in sorted(module.__all__, key=str.lower):
            if callable(value := getattr(module, name)):
                homes.setdefault(value, (module.__name__, name))
    described: dict[Any, str] = {}
    order = sorted(homes, key=lambda value: [*_FIRST, homes[value][1]].index(homes[value][1]))
    entries = {value: _entry(homes[value][1], value, described) for value in order}
    parts = [_INTRODUCTION]
    for module_name, values in groupby(homes, key=lambda value: homes[value][0]):
        parts += [f"## {module_name}\n", *(entries[value] for value in values)]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
