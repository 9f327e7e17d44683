"""The OpenAPI document is true of the running network."""

import subprocess
import sys
from pathlib import Path

from v1 import Client

ORDER = {"type": "object", "required": ["line"], "properties": {"line": {"$ref": "#/$defs/line"}}, "$defs": {"line": {"type": "integer"}}}


def test_schemathesis_finds_no_server_error_and_no_reply_outside_the_document(own_network, tmp_path):
    network = own_network(["workspace.messaging", "task_tracker"], events={"order.created": ORDER})
    client = Client(network)
    assert "order.created.payload" in client.get("/v1/openapi.json").json()["components"]["schemas"]
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"query.wait" = 0\n')

    def fuzz(*selection):
        command = [
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"{network.url}/v1/openapi.json",
            *selection,
            "--header",
            f"Authorization: Bearer {client.secret}",
            "--seed",
            "1",
            "--max-examples",
            "60",
            "--phases",
            "coverage,fuzzing",
            "--checks",
            "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance",
            "--suppress-health-check",
            "all",
            "--no-color",
        ]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
        assert result.returncode == 0, result.stdout[-5000:]

    # Leaving comes last, since every later request would be refused for its secret alone.
    fuzz("--exclude-operation-id", "unregister")
    assert len(client.history()) > 10
    fuzz("--include-operation-id", "unregister")
    assert "panicked" not in network.log
