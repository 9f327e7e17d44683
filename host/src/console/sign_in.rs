use std::sync::Arc;

use axum::Extension;
use axum::extract::Request;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use maud::html;

use super::Console;
use super::form::{Fields, Query};
use super::session::{Visitor, Who, cookie_name};
use super::view::{Rendered, document, field, form};
use crate::event::Refusal;
use crate::gateway::identity::Registration;
use crate::limits;
use crate::transport::http::{Site, State};

pub const PATH: &str = "/console/sign-in";

pub async fn page(site: State, Extension(console): Extension<Arc<Console>>, method: Method, query: Query) -> Response {
    let code = query.given("code");
    if method == Method::GET && code.is_some_and(|code| console.sessions.take_code(code)) {
        // After a link on another site, a browser would keep the cookie from a redirect.
        let onward =
            html! { meta http-equiv="refresh" content="0; url=/"; main.gate { a href="/" { "Open the console" } } };
        return with_cookie(
            &site,
            &console.sessions.open(Who::Operator),
            document(StatusCode::OK, "Signed in", onward),
        );
    }
    let (name, needs_password) = (&site.config.network().name, site.gateway.directory().access().requires_password);
    let body = html! {
        main.gate {
            h1 { img src="/console/icon.svg" alt="" width="28" height="28"; (name) }
            @if code.is_some() { p.problem role="alert" { "That link has been used, or is too old. " code { "modhost console" } " prints another." } }
            section.card {
                (form(PATH, html! {
                    (field("Your name in the network", html! { input name="agent_id" required autofocus autocomplete="username"; }))
                    (field(if needs_password { "Your group's password" } else { "Your group's password, if you have one" },
                        html! { input name="password" type="password" required[needs_password] autocomplete="current-password"; }))
                    button.primary { "Sign in" }
                }))
                p.muted { "A name is only as private as its group's password. Signing in ends that name's other sessions." }
            }
            details.card {
                summary { "I run this network" }
                p.muted { "Open the link that " code { "modhost run" } " or " code { "modhost console" } " prints, or paste " code { "admin.token" } " from the data folder." }
                (form(PATH, html! {
                    (field("Admin token", html! { input name="token" type="password" required; }))
                    button { "Sign in as the operator" }
                }))
            }
        }
    };
    document(if code.is_some() { StatusCode::FORBIDDEN } else { StatusCode::OK }, &format!("Sign in · {name}"), body)
}

pub async fn submit(site: State, Extension(console): Extension<Arc<Console>>, request: Request) -> Rendered {
    let fields = Fields::read(&site, request, limits::AGENT_METADATA_BYTES).await?;
    let who = match fields.given("token") {
        Some(token) if site.is_admin_token(token.trim()) => Who::Operator,
        Some(_) => return Err(Refusal::unauthenticated("that is not this network's admin token").into()),
        None => {
            let registration =
                Registration { transport: "console".into(), ..Registration::new(fields.text("agent_id").trim()) };
            Who::Agent(site.gateway.register_by_password(registration, fields.given("password")).await?.caller)
        }
    };
    Ok(with_cookie(&site, &console.sessions.open(who), Redirect::to("/")))
}

pub async fn sign_out(visitor: Visitor) -> Response {
    visitor.console.sessions.close(&visitor.key);
    with_cookie(&visitor.site, "", Redirect::to(PATH))
}

fn with_cookie(site: &Site, value: &str, response: impl IntoResponse) -> Response {
    let seconds = if value.is_empty() { 0 } else { limits::CONSOLE_SESSION_TIME.as_secs() };
    let secure = if site.listener.tls.is_some() { "; Secure" } else { "" };
    let cookie = format!("{}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}", cookie_name(site));
    ([(header::SET_COOKIE, cookie)], response).into_response()
}
