//! The conventions that OpenAgents clients expect of requests and their answers.

use modhost_sdk::json::{self, Object, Payload};
use modhost_sdk::{Error, Event, Result};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::value::RawValue;

/// A request's fields. The client's adapter sends a whole serialised event as the payload, with the
/// real fields one level down.
pub struct Request<T> {
    pub fields: T,
    request_id: Option<Box<RawValue>>,
}

impl<T: Payload> Payload for Request<T> {
    fn parse(text: &str) -> Result<Self> {
        let outer: Object = json::parse(text)?;
        let starts = |key, opening| outer.get(key).map(RawValue::get).filter(|value| value.starts_with(opening));
        let (text, object) = match starts("event_name", '"').and(starts("payload", '{')) {
            Some(inner) => (inner, json::parse(inner)?),
            None => (text, outer.clone()),
        };
        let request_id = object.get("request_id").filter(|id| id.get() != "null").map(ToOwned::to_owned);
        Ok(Self { fields: T::parse(text)?, request_id })
    }

    fn schema() -> String {
        T::schema()
    }
}

impl<T> Request<T> {
    pub fn id(&self, event: &Event) -> Result<Box<RawValue>> {
        self.request_id.clone().map_or_else(|| json::to_raw(event.id()), Ok)
    }

    pub fn succeed<A>(&self, event: &Event, answer: A) -> Result<Outcome<A>> {
        Ok(Outcome::new(true, answer, self.id(event)?))
    }

    pub fn fail<A>(&self, event: &Event, error: impl Into<String>) -> Result<Outcome<A>> {
        Ok(Outcome::failure(error, self.id(event)?))
    }
}

/// An answer with a `success` of its own. A failure here is soft: the request itself succeeds.
#[derive(Serialize, JsonSchema)]
pub struct Outcome<A> {
    success: bool,
    #[serde(flatten)]
    answer: Option<A>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    request_id: Box<RawValue>,
}

impl<A> Outcome<A> {
    pub fn new(success: bool, answer: A, request_id: Box<RawValue>) -> Self {
        Self { success, answer: Some(answer), error: None, request_id }
    }

    pub fn failure(error: impl Into<String>, request_id: Box<RawValue>) -> Self {
        Self { success: false, answer: None, error: Some(error.into()), request_id }
    }
}

/// Clients send `""` and null alike for what is absent.
pub fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}

pub fn required<'a>(field: &str, text: &'a Option<String>) -> Result<&'a str> {
    given(text).ok_or_else(|| Error::invalid(format!("{field}: is required, and must not be empty")))
}
