//! The pieces that pages are made of.

use std::borrow::Cow;
use std::time::{Duration, UNIX_EPOCH};

use maud::{Html, ToHtml, html};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

/// The last second that a date can be written for.
const LAST_SECOND: u64 = 253_402_300_799;

/// A string without its quotes, null as nothing, and anything else as JSON.
pub fn text(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| if value.is_null() { "".into() } else { value.to_string().into() }, Cow::from)
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn clipped(text: &str, chars: usize) -> Cow<'_, str> {
    text.char_indices().nth(chars).map_or(text.into(), |(end, _)| format!("{}…", &text[..end]).into())
}

/// Parameters that are empty are left out.
pub fn url(path: &str, parameters: &[(&str, &str)]) -> String {
    let given = parameters.iter().filter(|(_, value)| !value.is_empty());
    let query: Vec<_> =
        given.map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC))).collect();
    if query.is_empty() { path.into() } else { format!("{path}?{}", query.join("&")) }
}

/// For a schema's description, in which backticks mark code.
pub fn with_code(text: &str) -> Html {
    html! { @for (at, part) in text.split('`').enumerate() { @if at % 2 == 1 { code { (part) } } @else { (part) } } }
}

pub fn heading(title: &str, beside: Html) -> Html {
    html! { header.heading { h1 { (title) } div.actions { (beside) } } }
}

pub fn form(action: &str, content: Html) -> Html {
    html! { form method="post" action=(action) enctype="multipart/form-data" { (content) } }
}

pub fn hidden(fields: &[(&str, &str)]) -> Html {
    html! { @for (name, value) in fields { input type="hidden" name=(name) value=(value); } }
}

pub fn field(label: &str, control: Html) -> Html {
    html! { label.field { span { (label) } (control) } }
}

/// A browser drops a line break that comes first, so one is added to keep the text's own. A payload's field cannot be empty.
pub fn textarea(name: &str, rows: u8, content: &str) -> Html {
    html! { textarea name=(name) rows=(rows) required[name.starts_with('.')] { "\n" (content) } }
}

pub fn search(path: &str, name: &str, value: &str, label: &str) -> Html {
    html! { form action=(path) role="search" { input type="search" name=(name) value=(value) placeholder=(label) aria-label=(label); } }
}

/// What a list shows in place of items: what that means, and what to do next.
pub fn empty(title: &str, advice: impl ToHtml) -> Html {
    html! { div.empty { strong { (title) } p { (advice) } } }
}

pub fn table(columns: &[&str], rows: Html) -> Html {
    html! { div.scroll tabindex="0" { table { thead { tr { @for column in columns { th scope="col" { (column) } } } } tbody { (rows) } } } }
}

/// `tone` is `good`, `warn`, `bad` or empty.
pub fn badge(tone: &str, label: impl ToHtml) -> Html {
    html! { span class={ "badge " (tone) } { (label) } }
}

pub fn json_block(value: &Value) -> Html {
    html! { pre tabindex="0" { (clipped(&format!("{value:#}"), 100_000)) } }
}

/// From Unix seconds. The script shows it in the reader's own zone.
pub fn time(seconds: &Value) -> Html {
    let Some(seconds) = seconds.as_f64() else { return html! {} };
    let written =
        humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs((seconds as u64).min(LAST_SECOND)))
            .to_string();
    html! { time datetime=(written) { (written) } }
}

pub fn size(bytes: &Value) -> String {
    bytesize::ByteSize(bytes.as_u64().unwrap_or(0)).to_string()
}

pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// For lists that are paged by an offset.
pub fn pager(path: &str, parameters: &[(&str, &str)], offset: u64, size: u64, has_more: bool) -> Html {
    let at = |offset: u64| url(path, &[parameters, &[("offset", &offset.to_string())]].concat());
    html! {
        @if offset > 0 || has_more {
            nav.pager aria-label="Pages" {
                @if offset > 0 { a href=(at(offset.saturating_sub(size))) { "← Newer" } }
                @if has_more { a href=(at(offset.saturating_add(size))) { "Older →" } }
            }
        }
    }
}
