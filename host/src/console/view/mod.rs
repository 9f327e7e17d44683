//! The frame of every page.

mod markdown;
mod parts;
mod values;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
pub use markdown::markdown;
use maud::{DOCTYPE, Html, html};
pub use parts::*;
pub use values::readable;

use super::session::Visitor;
use super::{operator, people, sign_in};
use crate::event::Refusal;
use crate::transport::http::status_of;

pub type Rendered = Result<Response, Failure>;
/// A path and its label.
pub type Link = (&'static str, &'static str);

pub enum Failure {
    SignedOut,
    Refused(Refusal),
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let Self::Refused(refusal) = self else { return Redirect::to(sign_in::PATH).into_response() };
        let body = html! { main.gate { h1 { "That did not work" } p.problem role="alert" { (refusal.message) } p { a href="/" { "Back to the console" } } } };
        document(status_of(refusal.code), "That did not work", body)
    }
}

pub fn document(status: StatusCode, title: &str, body: Html) -> Response {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                link rel="icon" href="/console/icon.svg";
                link rel="stylesheet" href="/console/console.css";
                script src="/console/console.js" {}
            }
            body { (body) }
        }
    };
    (status, [(header::CONTENT_TYPE, "text/html; charset=utf-8")], page.into_string()).into_response()
}

/// By heading. A mod's pages are there only while it runs.
pub fn navigation(visitor: &Visitor) -> Vec<(&'static str, Vec<Link>)> {
    let operating = visitor.is_operator().then(|| ("Operate", operator::LINKS.to_vec()));
    operating
        .into_iter()
        .chain(people::links(&visitor.site.gateway.lineup()))
        .filter(|(_, links)| !links.is_empty())
        .collect()
}

pub struct Page<'a> {
    /// The path of its place in the navigation.
    pub section: &'static str,
    pub title: &'a str,
    /// The path of the stream that keeps it current.
    pub stream: Option<String>,
    pub body: Html,
}

impl Visitor {
    pub fn show(&self, Page { section, title, stream, body }: Page) -> Rendered {
        let network = &self.site.config.network().name;
        let frame = html! {
            a.skip href="#main" { "Skip to the content" }
            nav.sidebar aria-label="Console" {
                a.brand href="/" { img src="/console/icon.svg" alt="" width="22" height="22"; span { (network) } }
                div.links #links data-live {
                    @for (heading, links) in navigation(self) {
                        h2 { (heading) }
                        @for (path, label) in links { a href=(path) aria-current=[(path == section).then_some("page")] { (label) } }
                    }
                }
                div.account {
                    span.who title=(self.name()) { (self.name()) }
                    button.quiet type="button" data-theme-switch aria-label="Switch between light and dark" { "◐" }
                    (form("/console/sign-out", html! { button.quiet { "Sign out" } }))
                }
            }
            main #main data-stream=[stream] {
                p.problem #offline hidden role="status" { "The connection to the server is lost. Trying again." }
                (body)
            }
        };
        Ok(document(StatusCode::OK, &format!("{title} · {network}"), frame))
    }
}
