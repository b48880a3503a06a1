"""Describes what programs can rely on. `python -m tests.released` records it for a release."""

import inspect
import json

import token_surprise
from token_surprise.cli import App, build_parser
from token_surprise.endpoint import EndpointHandler


def arguments(function):
    return [
        [each.name, each.kind.name, None if each.default is each.empty else repr(each.default)]
        for each in inspect.signature(function).parameters.values()
    ]


def python_names():
    """Each public function's arguments, and each record's fields."""
    found = {"EndpointHandler": arguments(EndpointHandler)}
    for name in token_surprise.__all__:
        thing = getattr(token_surprise, name)
        if inspect.isfunction(thing) or hasattr(thing, "__dataclass_fields__"):
            found[name] = arguments(thing)
        for part, member in inspect.getmembers(thing) if inspect.isclass(thing) else ():
            if not part.startswith("_"):
                found[f"{name}.{part}"] = arguments(member) if inspect.isfunction(member) else []
    return found


def flags():
    (commands,) = build_parser()._subparsers._group_actions
    return {
        name: sorted(flag for action in parser._actions for flag in action.option_strings)
        for name, parser in commands.choices.items()
    }


def served():
    """Each route's fields, and each Gradio endpoint's arguments."""
    page = App([]).page
    found = {}
    for path, methods in page._api.openapi()["paths"].items():
        for method, route in methods.items():
            body = route.get("requestBody", {}).get("content", {}).get("application/json", {})
            found[f"{method} {path}"] = sorted(body.get("schema", {}).get("properties", ()))
    for name, endpoint in page.get_api_info()["named_endpoints"].items():
        found[f"gradio {name}"] = [each["parameter_name"] for each in endpoint["parameters"]]
    return found


if __name__ == "__main__":
    parts = {"python": python_names(), "flags": flags(), "served": served()}
    rows = [[part, name, value] for part in parts for name, value in parts[part].items()]
    print("\n".join(map(json.dumps, rows)))
