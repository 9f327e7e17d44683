"""What the benchmark asks of the wiki."""

from prose import RARE_WORD, WORDS, article

MOD = "openagents.mods.workspace.wiki"
CONFIG = {}


def write(n):
    title, content = article(n)
    page = {"page_path": f"notes/{n}", "title": title, "wiki_content": content, "category": WORDS[100 + n % 7]}
    return "wiki.page.create", page


def read(first_reply_data):
    return "wiki.page.get", {"page_path": first_reply_data["page_path"]}


def listing():
    return "wiki.pages.list", {"limit": 50}


def search():
    return "wiki.pages.search", {"query": RARE_WORD, "limit": 10}
