"""Describes what programs depend on (flags, settings and routes) as data that can be compared."""

from importlib import import_module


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
    import_module("workers.drivers")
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
