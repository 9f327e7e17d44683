//! Channels and direct messages, with threads, reactions and files.

use maud::{Html, html};
use serde_json::{Value, json};

use super::{act, action, byline, watching};
use crate::console::form::Query;
use crate::console::session::Visitor;
use crate::console::view::{Page, Rendered, clipped, empty, heading, items, markdown, pager, size, text, url};

pub const PATH: &str = "/console/messages";
const PAGE_SIZE: u64 = 50;
const SHOWN_FILES: usize = 20;
const DEEPEST: usize = 4;
const REACTIONS: [(&str, &str); 20] = [
    ("+1", "👍"),
    ("heart", "❤️"),
    ("laugh", "😄"),
    ("party", "🎉"),
    ("eyes", "👀"),
    ("done", "✅"),
    ("-1", "👎"),
    ("like", "👍"),
    ("wow", "😮"),
    ("sad", "😢"),
    ("angry", "😠"),
    ("thumbs_up", "👍"),
    ("thumbs_down", "👎"),
    ("smile", "🙂"),
    ("ok", "👌"),
    ("fire", "🔥"),
    ("clap", "👏"),
    ("check", "✔️"),
    ("cross", "❌"),
    ("thinking", "🤔"),
];
/// The first of them.
const OFFERED: usize = 6;

/// A channel's entry and a direct message have the same things under other names.
struct Message<'a> {
    id: String,
    sender: &'a Value,
    entry: &'a Value,
    content: &'a Value,
    reply_to: &'a Value,
}

impl<'a> Message<'a> {
    fn of(entry: &'a Value) -> Self {
        let (id, sender, said) = if entry["payload"].is_null() {
            ("message_id", "sender_id", entry)
        } else {
            ("event_id", "source_id", &entry["payload"])
        };
        Self {
            id: text(&entry[id]).into(),
            sender: &entry[sender],
            entry,
            content: &said["content"],
            reply_to: &said["reply_to_id"],
        }
    }
}

pub async fn page(visitor: Visitor, query: Query) -> Rendered {
    let channels = visitor.ask("thread.channels.list", json!({ "action": "list_channels" })).await?;
    let pairs = visitor.ask("thread.conversations.list", json!({})).await?;
    let names: Vec<_> = items(&channels["channels"]).iter().map(|channel| text(&channel["name"])).collect();
    // An admin is told of every pair.
    let own = items(&pairs["conversations"])
        .iter()
        .filter(|pair| items(&pair["agents"]).iter().any(|id| id == visitor.name()));
    let others = own.map(|pair| {
        items(&pair["agents"]).iter().map(text).find(|id| id != visitor.name()).unwrap_or(visitor.name().into())
    });

    let (with, offset) = (query.given("with").map(str::trim), query.number("offset").unwrap_or(0));
    let channel = query
        .given("channel")
        .map(|name| name.trim().trim_start_matches('#'))
        .or(names.first().map(|name| &**name))
        .unwrap_or("general");
    let (place, field, read, post) = match with {
        Some(id) => (("with", id), "target_agent_id", "thread.direct_messages.retrieve", "thread.direct_message.send"),
        None => (("channel", channel), "channel", "thread.channel_messages.retrieve", "thread.channel_message.post"),
    };

    let slice = |offset: u64, limit: u64| {
        visitor.ask(read, json!({ field: place.1, "limit": limit, "offset": offset, "include_threads": false }))
    };
    let page = match with {
        // A pair's history is counted from its oldest message.
        Some(_) => {
            let end = slice(0, 1).await?["total_count"].as_u64().unwrap_or(0).saturating_sub(offset);
            slice(end.saturating_sub(PAGE_SIZE), end.clamp(1, PAGE_SIZE)).await?
        }
        None if names.iter().any(|name| name == channel) => slice(offset, PAGE_SIZE).await?,
        None => Value::Null,
    };
    let mut messages: Vec<_> = items(&page["messages"]).iter().map(Message::of).collect();
    if with.is_none() {
        messages.reverse();
    }

    let (title, here) =
        (with.map_or(format!("#{channel}"), Into::into), url(PATH, &[place, ("offset", query.text("offset"))]));
    let latest = url(PATH, &[("with", query.text("with")), ("channel", query.text("channel"))]);
    let (place_field, replied) =
        (format!(".{field}"), messages.iter().find(|message| Some(&*message.id) == query.given("reply")));
    let body = html! {
        div.split {
            nav.list aria-label="Channels and people" {
                div #channels data-live {
                    h2 { "Channels" }
                    @for name in &names { a href=(url(PATH, &[("channel", name)])) aria-current=[(place == ("channel", name)).then_some("page")] { "#" (name) } }
                    h2 { "Direct" }
                    @for id in others { a href=(url(PATH, &[("with", &id)])) aria-current=[(place == ("with", &id)).then_some("page")] { (id) } }
                }
                form action=(PATH) { input name="with" required placeholder="Write to an agent…" aria-label="Write to an agent"; }
                form action=(PATH) { input name="channel" required placeholder="New channel…" aria-label="New channel"; }
            }
            section.room {
                (heading(&title, html! {}))
                div.stream #messages data-live data-follow tabindex="0" {
                    (pager(PATH, &[place], offset, PAGE_SIZE, page["total_count"].as_u64() > Some(offset.saturating_add(PAGE_SIZE))))
                    @if messages.is_empty() { (empty("No messages yet", "Write the first below. Markdown works.")) }
                    @for (at, message) in messages.iter().enumerate() {
                        @if !messages[..at].iter().any(|earlier| *message.reply_to == earlier.id) { (thread(&messages, at, &here, 0)) }
                    }
                }
                div.composer {
                    @if query.given("reply").is_some() {
                        p.muted { "Replying" @if let Some(replied) = replied { " to " (text(replied.sender)) ": " (clipped(&text(&replied.content["text"]), 80)) } " " a href=(here) { "Cancel" } }
                    }
                    (action(query.given("reply").map_or(post, |_| "thread.reply.sent"), &latest, &[(&place_field, place.1), (".reply_to_id", query.text("reply"))], html! {
                        textarea name=".content.text" rows="1" required autofocus data-enter placeholder={ "Message " (title) } aria-label="Message" {}
                        label.button.attach { "Attach" input type="file" name=".content.files"; }
                        button.primary { "Send" }
                    }))
                }
            }
        }
    };
    visitor.show(Page {
        section: PATH,
        title: &title,
        stream: Some(watching("thread.*,channel.message.*,agent.message")),
        body,
    })
}

/// A reply always comes after what it answers, so no thread can loop.
fn thread(messages: &[Message], at: usize, here: &str, depth: usize) -> Html {
    let Message { id, sender, entry, content, reply_to } = &messages[at];
    let react = |kind: &str, label: Html| {
        action(
            "thread.reaction.toggle",
            here,
            &[(".target_message_id", id), (".reaction_type", kind)],
            html! { button.chip id={ (id) " " (kind) } title=(kind) { (label) } },
        )
    };
    let replies: Vec<_> = (at + 1..messages.len()).filter(|later| *messages[*later].reply_to == **id).collect();
    let has = |kind: &str| entry["reactions"][kind].as_u64().filter(|count| *count > 0);
    html! {
        article.message id={ "message " (id) } tabindex="0" {
            header {
                (byline(sender, &entry["timestamp"]))
                @if depth == 0 && !reply_to.is_null() { small { "in reply to an earlier message" } }
                div.tools {
                    @for (kind, emoji) in REACTIONS.iter().take(OFFERED).filter(|(kind, _)| has(kind).is_none()) { (react(kind, html! { (emoji) })) }
                    a href={ (here) "&" (url("", &[("reply", id)]).trim_start_matches('?')) } { "Reply" }
                }
            }
            (markdown(&text(&content["text"])))
            div.actions {
                @for file in items(&content["files"]).iter().take(SHOWN_FILES) { a.chip href=(url(act::FILE, &[("id", &text(&file["file_id"])), ("name", &text(&file["filename"]))])) download { "📎 " (text(&file["filename"])) " · " (size(&file["size"])) } }
                @for (kind, emoji) in REACTIONS { @if let Some(count) = has(kind) { (react(kind, html! { (emoji) " " (count) })) } }
            }
        }
        @if !replies.is_empty() {
            div.replies[depth < DEEPEST] { @for reply in replies { (thread(messages, reply, here, depth + 1)) } }
        }
    }
}
