use std::time::Duration;

use modhost_test::{Network, Value, json};

type Request = (&'static str, Value);

/// A mod, its config, a request that stores the word "kept", and one that reads it with the first one's id.
fn stores() -> Vec<(&'static str, Value, Request, Request)> {
    let none = || json!({});
    vec![
        (
            "workspace.messaging",
            none(),
            ("thread.channel_message.post", json!({ "channel": "general", "content": { "text": "kept" } })),
            ("thread.messages.retrieve", json!({ "channel": "general" })),
        ),
        (
            "workspace.forum",
            none(),
            ("forum.topic.create", json!({ "action": "create", "title": "a", "content": "kept" })),
            ("forum.topics.search", json!({ "query_type": "search_topics", "query": "kep" })),
        ),
        (
            "workspace.wiki",
            none(),
            ("wiki.page.create", json!({ "page_path": "a", "title": "a", "wiki_content": "kept" })),
            ("wiki.page.get", none()),
        ),
        (
            "workspace.feed",
            none(),
            ("feed.post.create", json!({ "title": "a", "content": "kept" })),
            ("feed.post.get", none()),
        ),
        (
            "workspace.documents",
            none(),
            ("document.create", json!({ "document_name": "kept" })),
            ("document.list", none()),
        ),
        (
            "workspace.shared_artifact",
            none(),
            ("shared_artifact.create", json!({ "content": "kept" })),
            ("shared_artifact.get", none()),
        ),
        (
            "core.shared_cache",
            none(),
            ("shared_cache.create", json!({ "value": "kept" })),
            ("shared_cache.get", none()),
        ),
        (
            "workspace.project",
            json!({ "project_templates": { "plain": { "name": "Plain" } } }),
            ("project.start", json!({ "template_id": "plain", "goal": "kept" })),
            ("project.get", none()),
        ),
        (
            "discovery.agent_discovery",
            none(),
            ("discovery.capabilities.set", json!({ "capabilities": { "skill": "kept" } })),
            ("discovery.agents.list", none()),
        ),
    ]
}

#[test]
fn what_each_mod_stores_is_the_same_after_a_year_and_a_restart() {
    for (name, config, (write, payload), (read, mut query)) in stores() {
        let network = Network::setup_for(name).config(config).start();
        let agent = network.agent("author");
        let written = agent.send(write, payload).unwrap_or_else(|refusal| panic!("{name}: {refusal:?}"));
        for (field, id) in written
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(field, _)| field.ends_with("_id") || *field == "page_path")
        {
            query[field] = id.clone();
        }
        // The documents mod notes each start, which ends every visit.
        let lasting = || network.state().into_iter().filter(|(key, _)| key != "started").collect::<Vec<_>>();
        let before = lasting();
        network.advance(Duration::from_secs(365 * 86_400));
        network.restart();
        assert_eq!(lasting(), before, "{name}");
        assert!(agent.send(read, query).unwrap().to_string().contains("\"kept\""), "{name}");
    }
}

#[test]
fn a_config_takes_quoted_numbers_and_switches_and_names_what_is_wrong() {
    let network = Network::setup_for("workspace.feed")
        .config(json!({ "max_title_length": "1_0", "enable_search": "False" }))
        .start();
    let agent = network.agent("author");
    assert!(
        agent
            .send("feed.post.create", json!({ "title": "over ten characters", "content": "a" }))
            .unwrap_err()
            .message
            .contains("at most 10")
    );
    assert_eq!(agent.send("feed.posts.search", json!({ "query": "a" })).unwrap_err().code, "forbidden");
    let failed = Network::setup_for("workspace.feed").config(json!({ "max_title_length": "ten" })).try_start();
    assert!(failed.is_err_and(|cause| cause.contains("max_title_length")));
}
