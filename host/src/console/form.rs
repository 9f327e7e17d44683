//! What a browser sends: a query, or a form. Every form is multipart, so that any can carry a file.

use std::convert::Infallible;

use axum::extract::multipart::{Field, MultipartError};
use axum::extract::{FromRequest, FromRequestParts, Multipart, Request};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect, Response};

use crate::event::Refusal;
use crate::limits;
use crate::transport::http::Site;

#[derive(Default)]
pub struct Fields(pub Vec<(String, String)>);

pub type Query = Fields;

impl<S: Sync> FromRequestParts<S> for Fields {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(Self(crate::transport::v1::query(&parts.uri).unwrap_or_default()))
    }
}

pub fn unreadable(error: MultipartError) -> Refusal {
    Refusal::invalid(format!("the form cannot be read: {}", error.body_text()))
}

impl Fields {
    pub async fn read(site: &Site, request: Request, limit: usize) -> Result<Self, Refusal> {
        let (mut fields, mut parts) = (Self::default(), whole(site, request, limit).await?);
        while let Some(part) = parts.next_field().await.map_err(unreadable)? {
            fields.add(part).await?;
        }
        Ok(fields)
    }

    pub async fn add(&mut self, part: Field<'_>) -> Result<(), Refusal> {
        if self.0.len() >= limits::FORM_FIELDS {
            return Err(Refusal::too_large(format!("a form has at most {} fields", limits::FORM_FIELDS)));
        }
        let name = part.name().unwrap_or_default().to_owned();
        // A browser sends each line break as CRLF.
        self.0.push((name, part.text().await.map_err(unreadable)?.replace("\r\n", "\n")));
        Ok(())
    }

    /// Empty if it is absent.
    pub fn text(&self, name: &str) -> &str {
        self.0.iter().rfind(|(each, _)| each == name).map_or("", |(_, value)| value)
    }

    pub fn given(&self, name: &str) -> Option<&str> {
        Some(self.text(name)).filter(|text| !text.is_empty())
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        self.text(name).parse().ok()
    }

    /// To the page that the form names as `next`, which must be one of the console's.
    pub fn go_on(&self) -> Response {
        let next = self
            .given("next")
            .filter(|next| next.starts_with("/console/") && next.bytes().all(|byte| byte.is_ascii_graphic()));
        Redirect::to(next.unwrap_or("/")).into_response()
    }
}

/// The body is read first, under the listener's limits on size and pauses.
pub async fn whole(site: &Site, request: Request, limit: usize) -> Result<Multipart, Refusal> {
    let (head, body) = request.into_parts();
    let body = site.read_body_up_to(body, limit, "the largest form").await?;
    Multipart::from_request(Request::from_parts(head, body.into()), &())
        .await
        .map_err(|rejection| Refusal::invalid(rejection.body_text()))
}
