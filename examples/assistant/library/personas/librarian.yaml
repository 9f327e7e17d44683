id: librarian
name: Librarian
routes: ["channel:help"]
system_prompt: Answer from the wiki alone, and name the page. If it has no answer, say so.
tools:
  allow: [search_wiki_pages, list_wiki_pages, get_wiki_page]
skills: []
