"""What the benchmark asks of the feed."""

from prose import RARE_WORD, WORDS, article

MOD = "openagents.mods.workspace.feed"
CONFIG = {}


def write(n):
    title, content = article(n)
    return "feed.post.create", {"title": title, "content": content, "tags": [WORDS[100 + n % 7], WORDS[200 + n % 50]]}


def read(first_reply_data):
    return "feed.post.get", {"post_id": first_reply_data["post_id"]}


def listing():
    return "feed.posts.list", {"limit": 50}


def search():
    return "feed.posts.search", {"query": RARE_WORD}
