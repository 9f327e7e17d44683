use maud::{Html, html};
use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};

/// Text that is longer, or that would grow more, is shown as it was written.
const LONGEST: usize = 200_000;
const GROWTH: usize = 8;

/// HTML in it stays text, a link leads only to the web or to mail, and an image becomes a link, so that
/// reading a page tells nobody else.
pub fn markdown(text: &str) -> Html {
    // The parser fills in the cells that a row lacks, so a small table can be a huge one.
    let cells = text.lines().map(|line| line.matches('|').count()).max().unwrap_or(0) * text.lines().count();
    let (mut is_linked, mut events_left) = (Vec::new(), text.len() + 100);
    if text.len() > LONGEST || cells > LONGEST {
        return plain(text);
    }
    let events =
        Parser::new_ext(text, Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TABLES | Options::ENABLE_TASKLISTS)
            .take_while(|_| events_left.checked_sub(1).inspect(|left| events_left = *left).is_some())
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
    if events_left == 0 || safe.len() > GROWTH * text.len() + 1_000 {
        plain(text)
    } else {
        html! { div.prose { (Html::from_already_escaped(safe)) } }
    }
}

fn plain(text: &str) -> Html {
    html! { div.prose { pre { (super::clipped(text, LONGEST)) } } }
}

fn lowered(level: HeadingLevel) -> HeadingLevel {
    HeadingLevel::try_from(level as usize + 2).unwrap_or(HeadingLevel::H6)
}
