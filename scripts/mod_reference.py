"""Writes a reference page for each built-in mod from its manifest.

mod_reference.py [FOLDER]      docs/mods if none is given
"""

import json
import os
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
SERVER = os.environ.get("SERVER", str(ROOT / "target/release/modhost"))
NOTICE = "<!-- Written by `make reference` from the mods' manifests. -->\n"
NESTING = 3

Schema = dict[str, Any]


def built_in_names() -> list[str]:
    packages = [tomllib.loads(path.read_text())["package"] for path in ROOT.glob("mods/*/Cargo.toml")]
    return sorted(package["metadata"]["modhost"]["name"].removeprefix("openagents.mods.") for package in packages if "metadata" in package)


def choices(schema: Schema | bool, root: Schema) -> list[Schema]:
    """The shapes that a value may have, with references followed and null left out."""
    if isinstance(schema, bool):
        return [{}]
    if "$ref" in schema:
        target = root if schema["$ref"] == "#" else root["$defs"][schema["$ref"].rsplit("/", 1)[1]]
        return choices(target, root)
    options = schema.get("anyOf") or schema.get("oneOf")
    if options and "properties" not in schema:
        return [shape for option in options for shape in choices(option, root)]
    return [] if schema.get("type") == "null" else [schema]


def type_of(schema: Schema | bool, root: Schema) -> str:
    names = []
    for shape in choices(schema, root):
        kinds = shape.get("type", "any")
        if "enum" in shape or "const" in shape:
            names += [f"`{value}`" for value in shape.get("enum", [shape.get("const")]) if value is not None]
        else:
            names += [
                f"list of {type_of(shape.get('items', True), root)}" if kind == "array" else kind
                for kind in ([kinds] if isinstance(kinds, str) else kinds)
                if kind != "null"
            ]
    return ", ".join(dict.fromkeys(names))


def description_of(schema: Schema | bool, root: Schema) -> str:
    shapes = choices(schema, root)
    own = schema.get("description") if isinstance(schema, dict) else None
    return " ".join((own or (shapes[0].get("description", "") if len(shapes) == 1 else "")).split())


def fields(schema: Schema | bool, root: Schema, prefix: str = "") -> Iterator[tuple[str, str, bool, str]]:
    for shape in choices(schema, root):
        if "items" in shape:
            yield from fields(shape["items"], root, f"{prefix[:-1]}[].")
        if isinstance(shape.get("additionalProperties"), dict):
            yield from fields(shape["additionalProperties"], root, f"{prefix}*.")
        for name, field in shape.get("properties", {}).items():
            yield prefix + name, type_of(field, root), name in shape.get("required", []), description_of(field, root)
            if prefix.count(".") + 1 < NESTING:
                yield from fields(field, root, f"{prefix}{name}.")


def table(heading: str, schema: Schema, marks_required: bool = True) -> str:
    rows = [
        f"| `{name}`{' (required)' if required and marks_required else ''} | {kind} | {description.replace('|', '/')} |\n"
        for name, kind, required, description in dict.fromkeys(fields(schema, schema))
    ]
    introduction = f"{description}\n\n" if (description := description_of(schema, schema)) else ""
    return introduction + (f"| {heading} | Type | Notes |\n|---|---|---|\n{''.join(rows)}\n" if rows else "")


def events(manifest: Schema, role: str) -> str:
    """Events with the same shapes share a section."""
    sections: dict[str, list[str]] = {}
    for event in manifest["events"]:
        if event["role"] == role:
            answer = table("Answer", event["answer"], marks_required=False) if event["answer"] else ""
            sections.setdefault(table("Payload", event["payload"], role != "emitted") + answer, []).append(f"`{event['name']}`")
    return "".join(f"### {', '.join(names)}\n\n{body}" for body, names in sections.items())


def page(name: str, manifest: Schema) -> str:
    described = {event["name"] for event in manifest["events"] if event["role"] == "request"}
    others = [
        f"| `{each['pattern']}` | {each['mode']} |\n"
        for each in manifest["subscriptions"]
        if each["pattern"] not in described and ".job" not in each["pattern"]
    ]
    tools = [
        f"| `{tool['name']}` | {', '.join(f'`{key}`' for key in tool['input'].get('properties', {}))} "
        f"| {' '.join(tool['description'].split())} |\n"
        for tool in manifest["tools"]
    ]
    routes = [f"| `{route['name']}` | {route['description']} |\n" for route in manifest["routes"]]
    sections = {
        "Config": table("Key", manifest["config_schema"]),
        "Requests": events(manifest, "request"),
        "Other subscriptions": "| Pattern | Mode |\n|---|---|\n" + "".join(others) + "\n" if others else "",
        "Emits": events(manifest, "emitted") + events(manifest, "declared"),
        "Routes": f"Under `/v1/mods/{name}/`.\n\n| Route | What it does |\n|---|---|\n" + "".join(routes) + "\n" if routes else "",
        "Tools": "| Tool | Arguments | What it does |\n|---|---|---|\n" + "".join(tools) if tools else "",
    }
    body = "".join(f"## {title}\n\n{text}" for title, text in sections.items() if text)
    return f"{NOTICE}# {name}\n\n{manifest['description']}.\n\n{body}".rstrip() + "\n"


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    index = f"{NOTICE}# Built-in mods\n\nList one by this name under `mods` in `network.yaml`.\n\n| Mod | What it does |\n|---|---|\n"
    for name in built_in_names():
        manifest = json.loads(subprocess.check_output([SERVER, "mod", "inspect", name, "--json"]))
        (folder / f"{name}.md").write_text(page(name, manifest))
        index += f"| [{name}]({name}.md) | {manifest['description']} |\n"
    (folder / "README.md").write_text(index)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "docs/mods")
