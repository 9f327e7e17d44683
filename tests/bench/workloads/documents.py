"""Meeting notes as shared documents. The mod has no search."""

MOD = "openagents.mods.workspace.documents"
CONFIG = {}


def write(n):
    content = f"# Meeting {n}\n\n" + "- Agreed to ship the importer once the last two reviews are in.\n" * 15
    return "document.create", {"document_name": f"Meeting {n}", "initial_content": content}


def read(first_reply_data):
    return "document.get", {"document_id": first_reply_data["document_id"]}


def listing():
    # One full page. OpenAgents has no pages, so its answer is this size only at 1,000 documents.
    return "document.list", {"limit": 1000}
