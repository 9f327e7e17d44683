use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
};
use rmcp::model::{PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::json;

use crate::config::ExternalAccess;
use crate::event::{Json, Refusal, parse_json};
use crate::gateway::identity::StandIn;
use crate::transport::Service;

#[derive(Clone)]
pub struct Tools(pub Arc<Service>);

impl Tools {
    fn access(&self) -> Result<ExternalAccess, ErrorData> {
        ExternalAccess::of(&self.0.gateway).map_err(|refusal| ErrorData::internal_error(refusal.message, None))
    }
}

impl ServerHandler for Tools {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder().enable_tools().enable_tool_list_changed().build();
        let server = Implementation::new(&self.0.config.network().name, env!("CARGO_PKG_VERSION"));
        let mut info = ServerConfig::new(capabilities).with_server_info(server);
        info.instructions = self.access().ok().and_then(|access| access.instruction).or_else(|| self.0.readme());
        info
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let (access, lineup) = (self.access()?, self.0.gateway.lineup());
        let tools = lineup.tools().map(|(_, tool)| tool).filter(|tool| access.exposes(&tool.name)).map(|tool| {
            let mut input = tool.input.as_object().cloned().unwrap_or_default();
            input.entry("type").or_insert("object".into());
            input.entry("properties").or_insert(json!({}));
            Tool::new(tool.name.clone(), tool.description.clone(), input)
        });
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let (access, gateway, name) = (self.access()?, &self.0.gateway, &*request.name);
        if !access.exposes(name) || gateway.lineup().tools().all(|(_, tool)| tool.name != name) {
            return Err(ErrorData::invalid_params(format!("there is no tool {name:?}"), None));
        }
        let call = async {
            let input: Json = parse_json(json!(request.arguments.clone().unwrap_or_default()).to_string().as_bytes())?;
            let accepted =
                gateway.call_tool(&gateway.stand_in(StandIn::Mcp, access.group()).await?, name, input).await?;
            let data = accepted.answer.and_then(|answer| answer.data);
            Ok::<_, Refusal>(data.unwrap_or_else(|| Json::of(&json!({ "success": true, "event_id": accepted.id }))))
        };
        let result = match call.await {
            Ok(data) => CallToolResult::success(vec![ContentBlock::text(data.as_str())]),
            Err(refusal) => CallToolResult::error(vec![ContentBlock::text(refusal.message)]),
        };
        Ok(result.into())
    }
}
