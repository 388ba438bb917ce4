"""Prints the importable names of the backpatch on the path, with their parameters.

released.txt is its output for release 0.1.0.
"""

import ast
import inspect
import pkgutil
from enum import Enum
from importlib import import_module


def parameters(value):
    """Like `(a, b=, *, c=)`. It is empty for what takes no arguments of its own."""
    is_enum = inspect.isclass(value) and issubclass(value, Enum)
    if is_enum or not (
        inspect.isclass(value) or inspect.isfunction(value) or inspect.ismethod(value)
    ):
        return ""
    try:
        signature = inspect.signature(value)
    except ValueError:
        return ""
    bare = [
        each.replace(annotation=each.empty, default=each.empty if each.default is each.empty else 0)
        for each in signature.parameters.values()
    ]
    return str(inspect.Signature(bare)).replace("=0", "=")


def public_names(module):
    names = list(getattr(module, "__all__", ()))
    for node in ast.parse(inspect.getsource(module)).body:
        if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
            names.append(node.name)
        elif isinstance(node, ast.Assign):
            names += [target.id for target in node.targets if isinstance(target, ast.Name)]
    return sorted({name for name in names if not name.startswith("_")})


def lines(package):
    for found in pkgutil.walk_packages(package.__path__, "backpatch."):
        if found.name.endswith("__main__"):
            continue
        module = import_module(found.name)
        for name in public_names(module):
            value = getattr(module, name)
            yield f"{found.name}:{name}{parameters(value)}"
            if inspect.isclass(value) and value.__module__ == found.name:
                fields = getattr(value, "__dataclass_fields__", ())
                for member in sorted({*vars(value), *getattr(value, "__members__", ())}):
                    if not member.startswith("_") and member not in fields:
                        yield f"{found.name}:{name}.{member}{parameters(getattr(value, member))}"


if __name__ == "__main__":
    print(*lines(import_module("backpatch")), sep="\n")
