use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};

/// HTML in it stays text, a link leads only to the web or to mail, and an image becomes a link, so that
/// reading a page tells nobody else.
pub fn markdown(text: &str) -> Markup {
    let mut is_linked = Vec::new();
    let events =
        Parser::new_ext(text, Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TABLES | Options::ENABLE_TASKLISTS)
            .filter_map(|event| {
                Some(match event {
                    Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
                    Event::Start(Tag::HtmlBlock) => Event::Start(Tag::Paragraph),
                    Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::Paragraph),
                    Event::SoftBreak => Event::HardBreak,
                    // The page's own headings stay above any that a writer makes.
                    Event::Start(Tag::Heading { level, id, classes, attrs }) => {
                        Event::Start(Tag::Heading { level: lowered(level), id, classes, attrs })
                    }
                    Event::End(TagEnd::Heading(level)) => Event::End(TagEnd::Heading(lowered(level))),
                    // Alignment is written as a style, which the page's policy forbids.
                    Event::Start(Tag::Table(columns)) => {
                        Event::Start(Tag::Table(vec![pulldown_cmark::Alignment::None; columns.len()]))
                    }
                    Event::Start(
                        Tag::Link { link_type, dest_url, title, id } | Tag::Image { link_type, dest_url, title, id },
                    ) => {
                        let scheme = dest_url.split_once(':').map(|(scheme, _)| scheme.to_ascii_lowercase());
                        let is_safe = matches!(scheme.as_deref(), Some("http" | "https" | "mailto"));
                        is_linked.push(is_safe);
                        is_safe.then_some(Event::Start(Tag::Link { link_type, dest_url, title, id }))?
                    }
                    Event::End(TagEnd::Link | TagEnd::Image) => is_linked.pop()?.then_some(Event::End(TagEnd::Link))?,
                    other => other,
                })
            });
    let mut safe = String::new();
    pulldown_cmark::html::push_html(&mut safe, events);
    html! { div.prose { (PreEscaped(safe)) } }
}

fn lowered(level: HeadingLevel) -> HeadingLevel {
    HeadingLevel::try_from(level as usize + 2).unwrap_or(HeadingLevel::H6)
}
