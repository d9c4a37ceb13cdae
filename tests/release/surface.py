"""Describes what programs depend on (Python names, flags, settings and routes) as data that can be compared."""

import inspect
from importlib import import_module

from pydantic import BaseModel

_PLAIN = (str, int, float, bool, type(None))
_POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


def describe(thing):
    """Return a function's parameters, or a class's parameters, fields and methods."""
    if not inspect.isclass(thing):
        return {"parameters": _parameters(thing)} if inspect.isroutine(thing) else {}
    ours = [base for base in thing.__mro__ if base.__module__.split(".")[0] in ("api", "leadline", "rag_eval", "ruler")]
    names = sorted({name for base in ours for name in vars(base) if not name.startswith(("_", "model_"))})
    members = {name: getattr(thing, name, None) for name in names}
    methods = {name: _parameters(m) for name, m in members.items() if inspect.isroutine(m) and callable(m)}
    is_model = issubclass(thing, BaseModel)
    built = is_model or any("__init__" in vars(base) or "__new__" in vars(base) for base in ours)
    attributes = sorted({*names, *(thing.model_fields if is_model else ())})
    return {"parameters": _parameters(thing) if built else [], "methods": methods, "attributes": attributes}


def _parameters(function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return []
    return [
        {"name": p.name, "kind": p.kind.name, "required": p.default is p.empty and "VAR" not in p.kind.name}
        | ({"default": p.default} if isinstance(p.default, _PLAIN) else {})
        for p in parameters
    ]


def broken_calls(before, now):
    """Yield each way in which a call that fitted the parameters `before` does not fit those of `now`."""
    by_name = {parameter["name"]: parameter for parameter in now}
    for place, old in enumerate(before):
        new = by_name.get(old["name"])
        if new is None:
            yield f"{old['name']} is gone"
        elif old["kind"] in _POSITIONAL and (now.index(new) != place or new["kind"] not in _POSITIONAL):
            yield f"{old['name']} has moved"
        elif new["required"] > old["required"] or ("default" in old and new.get("default", ...) != old["default"]):
            yield f"{old['name']} has lost its default"
    known = {parameter["name"] for parameter in before}
    yield from (f"{new['name']} is new and required" for new in now if new["required"] and new["name"] not in known)


def commands():
    """Return each command's arguments and flags."""
    from typer.main import get_command

    def walk(command, words):
        yield " ".join(words), [_flag(parameter) for parameter in command.params]
        for name, inner in getattr(command, "commands", {}).items():
            yield from walk(inner, [*words, name])

    return dict(walk(get_command(import_module("leadline.cli.main").app), ["leadline"]))


def _flag(parameter):
    is_argument = parameter.param_type_name == "argument"
    return {
        "spellings": [] if is_argument else [*parameter.opts, *parameter.secondary_opts],
        "required": parameter.required,
        "takes_value": not getattr(parameter, "is_flag", False),
        "repeats": bool(parameter.multiple or parameter.nargs == -1),
    }


def settings():
    """Return the environment variables that the service reads."""
    from pydantic_settings import BaseSettings

    def below(base):
        return [found for kind in base.__subclasses__() for found in (kind, *below(kind))]

    import_module("api.app")
    import_module("workers.ops")
    return sorted(
        {
            (kind.model_config["env_prefix"] + name).upper()
            for kind in below(BaseSettings)
            if kind.model_config["env_prefix"] in ("LEADLINE_", "LANGFUSE_")
            for name in kind.model_fields
        }
        - {"LEADLINE_LANGFUSE"}
    )


def api_terms(openapi):
    """Return what the routes take and give, and what they require, as two sets of (place, term).

    References are followed, so a schema may be renamed.
    """
    offered, required = set(), set()
    for path, methods in openapi["paths"].items():
        for method, route in methods.items():
            place = f"{method.upper()} {path}"
            offered.add((place, "route"))
            for side, schema in _schemas(route):
                for where, term in _terms(schema, f"{place} {side}", openapi["components"]["schemas"], ()):
                    if not term.startswith("requires"):
                        offered.add((where, term))
                    elif not side.startswith("reply"):
                        required.add((where, term))
    return offered, required


def _schemas(route):
    parameters = [parameter for parameter in route.get("parameters", []) if parameter["in"] != "path"]
    properties = {parameter["name"]: parameter["schema"] for parameter in parameters}
    needed = [parameter["name"] for parameter in parameters if parameter.get("required")]
    yield "parameters", {"type": "object", "properties": properties, "required": needed}
    bodies = {"body": route.get("requestBody", {})} | {f"reply {code}": r for code, r in route["responses"].items()}
    for side, body in bodies.items():
        yield from ((f"{side} {media}", form.get("schema", {})) for media, form in body.get("content", {}).items())


def _terms(schema, place, components, seen):
    if not isinstance(schema, dict):
        return
    if (name := schema.get("$ref", "").rpartition("/")[2]) and name not in seen:
        yield from _terms(components[name], place, components, (*seen, name))
    choices = schema.get("enum") or ([schema["const"]] if "const" in schema else [])
    yield from ((place, f"may be {choice}") for choice in choices)
    if "type" in schema and not choices:
        yield place, schema["type"]
    yield from ((place, f"requires {key}") for key in schema.get("required", []))
    inner = [(place, part) for key in ("anyOf", "oneOf", "allOf") for part in schema.get(key, [])]
    inner += [(f"{place}.{key}", part) for key, part in schema.get("properties", {}).items()]
    inner += [(f"{place}[]", schema.get("items")), (f"{place}.*", schema.get("additionalProperties"))]
    for where, part in inner:
        yield from _terms(part, where, components, seen)
