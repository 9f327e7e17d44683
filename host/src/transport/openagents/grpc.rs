//! The gRPC service of OpenAgents. A refusal has the status OK, and `success` false.

use std::sync::Arc;

use axum::Router;
use prost::Message;
use prost_types::value::Kind;
use prost_types::{Any, Struct};
use proto::agent_service_server::{AgentService, AgentServiceServer};
use serde_json::Value;
use tonic::codec::CompressionEncoding;
use tonic::{Request, Response, Status};

use super::wire::{Sender, given, required};
use crate::event::{self, Draft, Json, Name, Refusal, parse_json};
use crate::gateway::identity::{Digest, Registration};
use crate::transport::commands;
use crate::transport::http::Site;

mod proto {
    tonic::include_proto!("openagents");
}

const DATA_TYPE: &str = "type.googleapis.com/openagents.EventResponseData";

pub fn routes(site: &Arc<Site>) -> Router<Arc<Site>> {
    let service = AgentServiceServer::new(Grpc(Arc::clone(site))).accept_compressed(CompressionEncoding::Gzip);
    Router::new().route_service("/{*call}", service.max_decoding_message_size(site.listener.max_message_bytes))
}

struct Grpc(Arc<Site>);

type Reply<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl AgentService for Grpc {
    async fn send_event(&self, request: Request<proto::Event>) -> Reply<proto::EventResponse> {
        let event = request.into_inner();
        let event_name = event.event_name.clone();
        let outcome = async {
            let (sender, draft) = into_parts(event)?;
            commands::run_or_send(
                &self.0,
                self.0.gateway.authenticate(&sender.id, sender.secret.as_deref()).await,
                draft,
            )
            .await
        };
        let (success, message, data) = match outcome.await.map(|accepted| accepted.answer.unwrap_or_default()) {
            Ok(answer) => (true, answer.message.unwrap_or_default(), answer.data),
            Err(refusal) => (false, refusal.message, refusal.data),
        };
        let data = data.map(|data| Any { type_url: DATA_TYPE.into(), value: data.as_str().into() });
        Ok(Response::new(proto::EventResponse { success, message, data, event_name }))
    }

    async fn register_agent(
        &self,
        request: Request<proto::RegisterAgentRequest>,
    ) -> Reply<proto::RegisterAgentResponse> {
        let request = request.into_inner();
        let registration = Registration {
            metadata: Json::of(&request.metadata),
            credential: given(Some(request.password_hash)).map(Digest::of),
            transport: "grpc".into(),
            replace: request.force_reconnect,
            ..Registration::new(&request.agent_id)
        };
        Ok(Response::new(match super::register_poller(&self.0, registration).await {
            Ok(registered) => {
                proto::RegisterAgentResponse { success: true, secret: registered.secret, ..Default::default() }
            }
            Err(refusal) => proto::RegisterAgentResponse { error_message: refusal.message, ..Default::default() },
        }))
    }

    async fn unregister_agent(
        &self,
        request: Request<proto::UnregisterAgentRequest>,
    ) -> Reply<proto::UnregisterAgentResponse> {
        let (request, gateway) = (request.into_inner(), &self.0.gateway);
        let left =
            async { gateway.unregister(&gateway.authenticate(&request.agent_id, Some(&request.secret)).await?).await }
                .await;
        let error_message = left.as_ref().err().map(Refusal::to_string).unwrap_or_default();
        Ok(Response::new(proto::UnregisterAgentResponse { success: left.is_ok(), error_message }))
    }

    /// Clients call it before they register, so it needs no secret and keeps nobody's id alive.
    async fn heartbeat(&self, _: Request<proto::HeartbeatRequest>) -> Reply<proto::HeartbeatResponse> {
        Ok(Response::new(proto::HeartbeatResponse { success: true, timestamp: (event::now() / 1_000_000) as i64 }))
    }
}

fn into_parts(event: proto::Event) -> Result<(Sender<'static>, Draft), Refusal> {
    let payload = Struct::decode(&event.payload.unwrap_or_default().value[..]);
    let payload =
        payload.map_err(|error| Refusal::invalid(format!("payload: is not a google.protobuf.Struct: {error}")))?;
    let visibility = Value::from(event.visibility).to_string();
    let draft = Draft {
        id: given(Some(event.event_id)).map(Name::from),
        name: required("event_name", Some(event.event_name))?.into(),
        target: given(Some(event.target_agent_id)).map(Name::from),
        payload: Json::of(&to_json(Kind::StructValue(payload))?),
        metadata: Json::of(&event.metadata).non_empty(),
        visibility: parse_json(visibility.as_bytes())?,
        ..Draft::default()
    };
    Ok((Sender { id: event.source_id.into(), secret: Some(event.secret.into()) }, draft))
}

/// Protobuf's own limit on nesting is below the one for JSON.
fn to_json(kind: Kind) -> Result<Value, Refusal> {
    const EXACT: f64 = (1u64 << 53) as f64;
    let inner = |value: prost_types::Value| value.kind.map_or(Ok(Value::Null), to_json);
    Ok(match kind {
        Kind::NullValue(_) => Value::Null,
        Kind::BoolValue(value) => value.into(),
        Kind::StringValue(text) => text.into(),
        // A Struct has only doubles, so the 3 that an agent wrote arrives as 3.0.
        Kind::NumberValue(number) if number.fract() == 0.0 && number.abs() <= EXACT => (number as i64).into(),
        Kind::NumberValue(number) if number.is_finite() => number.into(),
        Kind::NumberValue(number) => return Err(Refusal::invalid(format!("payload: JSON has no number {number}"))),
        Kind::ListValue(list) => list.values.into_iter().map(inner).collect::<Result<_, _>>()?,
        Kind::StructValue(object) => Value::Object(
            object.fields.into_iter().map(|(key, value)| Ok((key, inner(value)?))).collect::<Result<_, Refusal>>()?,
        ),
    })
}
