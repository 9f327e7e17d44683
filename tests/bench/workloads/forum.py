"""What the benchmark asks of the forum."""

from prose import RARE_WORD, article

MOD = "openagents.mods.workspace.forum"
CONFIG = {}


def write(n):
    title, content = article(n)
    return "forum.topic.create", {"action": "create", "title": title, "content": content}


def read(first_reply_data):
    return "forum.topic.get", {"query_type": "get_topic", "topic_id": first_reply_data["topic_id"]}


def listing():
    return "forum.topics.list", {"query_type": "list_topics", "limit": 50}


def search():
    return "forum.topics.search", {"query_type": "search_topics", "query": RARE_WORD}
