//! Turns a form into one request from the visitor's agent, which can do nothing that the agent could not.
//!
//! `event` names the request, and `next` the page to go on to. A field such as `.content.text` is that part of
//! the payload, of the type that the request's schema gives it. One that ends in `[]` is a list, parted by commas.

use axum::extract::Request;
use axum::http::{HeaderValue, header};
use futures_util::stream;
use maud::{Html, html};
use serde_json::{Value, json};

use crate::console::form::{self, Fields, Query, unreadable};
use crate::console::session::Visitor;
use crate::console::view::{Rendered, form, hidden, readable};
use crate::event::{Draft, Refusal};

pub const PATH: &str = "/console/act";
pub const FILE: &str = "/console/file";
const NESTING: usize = 4;

pub fn action(event: &str, next: &str, fixed: &[(&str, &str)], content: Html) -> Html {
    form(PATH, html! { (hidden(&[("event", event), ("next", next)])) (hidden(fixed)) (content) })
}

pub async fn submit(visitor: Visitor, request: Request) -> Rendered {
    let site = &visitor.site;
    let (mut parts, mut fields, mut payload) =
        (form::whole(site, request, site.listener.max_message_bytes).await?, Fields::default(), json!({}));
    while let Some(part) = parts.next_field().await.map_err(unreadable)? {
        match part.file_name().map(String::from) {
            None => fields.add(part).await?,
            Some(filename) if filename.is_empty() => {}
            Some(filename) => {
                let (name, described) = (
                    part.name().unwrap_or_default().to_owned(),
                    json!({ "filename": filename, "mime_type": part.content_type() }),
                );
                let content = stream::iter([part.bytes().await.map_err(unreadable)]);
                let (draft, upload) = (
                    site.request_to_mod("workspace.file.upload", &described)?,
                    site.receive_file(content, site.listener.max_upload_bytes, "this transport's max_upload_size")
                        .await?,
                );
                // Only those who see the message hear of its file.
                let draft = Draft { target: Some(visitor.name().into()), ..draft };
                let stored = site.gateway.send_upload(&visitor.agent().await?, draft, upload).await?;
                set(&mut payload, &name, json!([stored.answer.and_then(|answer| answer.data)]))?;
            }
        }
    }
    for (name, text) in fields.0.iter().filter(|(name, text)| name.starts_with('.') && !text.is_empty()) {
        match name.strip_suffix("[]") {
            Some(name) => {
                set(&mut payload, name, text.split(',').map(str::trim).filter(|item| !item.is_empty()).collect())?
            }
            None => set(&mut payload, name, text.as_str().into())?,
        }
    }
    let event = fields.text("event");
    site.gateway
        .lineup()
        .schemas
        .described
        .get(event)
        .into_iter()
        .for_each(|described| crate::schema::unquote(&mut payload, &described.payload));
    visitor.ask(event, payload).await?;
    Ok(fields.go_on())
}

fn set(payload: &mut Value, name: &str, value: Value) -> Result<(), Refusal> {
    let mut place = payload;
    for (depth, key) in name.trim_start_matches('.').split('.').enumerate() {
        if depth == NESTING || !(place.is_object() || place.is_null()) {
            return Err(Refusal::invalid(format!("the form's field {name:?} has no place in a payload")));
        }
        place = &mut place[key];
    }
    *place = value;
    Ok(())
}

pub async fn download(visitor: Visitor, query: Query) -> Rendered {
    let request = visitor.site.request_to_mod("workspace.file.download", &json!({ "file_id": query.text("id") }))?;
    let accepted = visitor.site.gateway.send(&visitor.agent().await?, request).await?;
    // A message's sender chooses what its link says.
    let described =
        accepted.answer.as_ref().and_then(|answer| answer.data.as_ref()).map(|data| readable(data.as_str()));
    if described.is_none_or(|described| described["filename"] != query.text("name")) {
        return Err(Refusal::conflict("that file has another name than its message gave it").into());
    }
    let mut response = visitor.site.send_attachment(accepted)?;
    // The page's policy trusts any script from this server.
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/octet-stream"));
    Ok(response)
}
