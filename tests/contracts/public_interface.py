"""Lists every name in the HTTP, command-line and Python interfaces, one string for each.

    python tests/contracts/public_interface.py HOME > tests/contracts/released_interface.txt

Run it at each release, with any HOME that has an active snapshot.
"""

import inspect
import sys
import typing
from pathlib import Path

import typer.main
from prometheus_client.parser import text_string_to_metric_families
from pydantic import BaseModel

sys.path.insert(0, str(Path(__file__).absolute().parents[1]))

import medroute
from medroute.main import app
from medroute_index.settings import Settings
from support import run_service


def list_http_names(service):
    document = service.get("/openapi.json").json()
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            route = f"http {method.upper()} {path}"
            yield f"{route} id={operation['operationId']}"
            yield from (
                f"{route} {parameter['in']}={parameter['name']}"
                for parameter in operation.get("parameters", ())
            )
            yield from (f"{route} status={status}" for status in operation["responses"])
    for name, schema in document["components"]["schemas"].items():
        for field, definition in schema["properties"].items():
            yield f"schema {name}.{field}"
            items = definition.get("items", definition)
            for option in items.get("anyOf", [items]):
                yield from (f"schema {name}.{field}={value}" for value in option.get("enum", ()))


def list_metric_names(service):
    for path in ("/recommend", "/similar-questions"):
        service.post(path, json={"query": "Why does my knee lock?"}).raise_for_status()
    for family in text_string_to_metric_families(service.get("/metrics").text):
        if family.name.startswith("medroute") and not family.name.endswith("_created"):
            yield f"metric {family.name}"
            for sample in family.samples:
                for label, value in sample.labels.items():
                    has_fixed_values = label in ("stage", "task", "outcome")
                    yield f"metric {family.name} {label}" + (
                        f"={value}" if has_fixed_values else ""
                    )


def list_command_names(command, prefix="cli"):
    for parameter in command.params:
        if parameter.param_type_name == "option":
            yield from (f"{prefix} {flag}" for flag in parameter.opts)
    arguments = [
        parameter for parameter in command.params if parameter.param_type_name == "argument"
    ]
    yield f"{prefix} arguments={len(arguments)}"
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from list_command_names(subcommand, f"{prefix} {name}")


def list_result_fields(annotation, prefix):
    if inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield f"{prefix}.{name}"
            yield from list_result_fields(field.annotation, f"{prefix}.{name}")
    for argument in typing.get_args(getattr(annotation, "__value__", annotation)):
        yield from list_result_fields(argument, prefix)


def list_python_names():
    functions = {name: getattr(medroute, name) for name in medroute.__all__}
    del functions["MedrouteError"]
    functions |= {
        f"Engine.{name}": getattr(medroute.Engine, name) for name in ("recommend", "similar")
    }
    for name, function in functions.items():
        signature = inspect.signature(function)
        for index, parameter in enumerate(signature.parameters.values()):
            position = "" if parameter.kind is parameter.KEYWORD_ONLY else f" at {index}"
            default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
            yield f"python {name}({parameter.name}{default}){position}"
        yield from list_result_fields(signature.return_annotation, f"python {name}()")


def list_public_names(service):
    return {
        *list_http_names(service),
        *list_metric_names(service),
        *list_command_names(typer.main.get_command(app)),
        *list_python_names(),
        *(f"setting MEDROUTE_{name.upper()}" for name in Settings.model_fields),
    }


if __name__ == "__main__":
    home = Path(sys.argv[1])
    with run_service(home / "serve.log", "serve", "--home", home) as service:
        print(*sorted(list_public_names(service)), sep="\n")
