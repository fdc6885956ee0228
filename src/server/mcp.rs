//! Recall as MCP tools, so that a model with no shell can get at what folds hide.

use std::sync::Arc;

use axum::routing::{MethodRouter, post_service};
use rmcp::model::{
    CacheScope, CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, JsonObject,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::{Value, json};

use super::{App, Refusal};
use crate::aside;
use crate::conversation::recall::{Inquiry, Recalled, inquire};

/// There are no sessions and no standing streams, so a connected client never holds up a shutdown.
pub fn route(app: Arc<App>) -> MethodRouter<Arc<App>> {
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(app.settings.max_body.0.try_into().unwrap_or(usize::MAX))
        // `guard` has checked the host already, and it knows `server.allowed_hosts`.
        .disable_allowed_hosts();
    let sessions = Arc::new(NeverSessionManager::default());
    post_service(StreamableHttpService::new(move || Ok(Tools(app.clone())), sessions, config))
}

struct Tools(Arc<App>);

#[derive(Clone, Copy)]
enum Recall {
    Search,
    Read,
    Ask,
    Answers,
}

impl ServerHandler for Tools {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("keepwarm", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        // The newest protocol version requires both hints.
        let tools = ListToolsResult::with_all_items(Recall::ALL.map(Recall::tool).into());
        Ok(tools.with_ttl_ms(0).with_cache_scope(CacheScope::Private))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let recall = Recall::ALL.into_iter().find(|recall| recall.name() == call.name);
        let recall =
            recall.ok_or_else(|| ErrorData::invalid_params(format!("there is no tool {}", call.name), None))?;
        let (app, arguments) = (self.0.clone(), call.arguments.unwrap_or_default());
        // A tool error reaches the model, which can then mend its call. A protocol error may not.
        let result = match aside::run(async move { recall.run(&app, arguments).await }).await {
            Ok(recalled) => CallToolResult::success(vec![ContentBlock::text(recalled.to_string())]),
            Err(refusal) => CallToolResult::error(vec![ContentBlock::text(refusal.to_string())]),
        };
        Ok(result.into())
    }
}

impl Recall {
    const ALL: [Self; 4] = [Self::Search, Self::Read, Self::Ask, Self::Answers];

    fn name(self) -> &'static str {
        match self {
            Self::Search => "recall_search",
            Self::Read => "recall_read",
            Self::Ask => "recall_ask",
            Self::Answers => "recall_answers",
        }
    }

    fn tool(self) -> Tool {
        const ID: (&str, &str) = (
            "id",
            "The id in the [keepwarm] note that stands for the folded messages, like b17cf6f0.3fa91c07. \
             Left out, the latest conversation, which may not be this one.",
        );
        let (description, parameters): (_, &[_]) = match self {
            Self::Search => (
                "Search the earlier messages that keepwarm has folded away. Use it when you need an exact detail that \
                 the summary lacks. Gives excerpts, each with a handle for recall_read.",
                &[("words", "Words that the message holds, such as a path or part of an error."), ID],
            ),
            Self::Read => (
                "Read folded messages word for word. Use it when an excerpt is not enough.",
                &[("handle", "From a [keepwarm] note or from recall_search, like b17cf6f0.3fa91c07:12-20.")],
            ),
            Self::Ask => (
                "Have a question answered from the unfolded history. It can take minutes, so use it only when \
                 recall_search and recall_answers do not help.",
                &[("question", "A question that makes sense by itself."), ID],
            ),
            Self::Answers => ("List what recall_ask has answered already. Use it before asking.", &[ID]),
        };
        let property = |(name, text): &(&str, &str)| (name.to_string(), json!({"type": "string", "description": text}));
        let schema = JsonObject::from_iter([
            ("type".into(), "object".into()),
            ("properties".into(), parameters.iter().map(property).collect()),
            ("required".into(), parameters.iter().filter(|given| **given != ID).map(|(name, _)| *name).collect()),
        ]);
        let hints = ToolAnnotations::new().read_only(!matches!(self, Self::Ask)).destructive(false).open_world(false);
        Tool::new(self.name(), description, schema).with_annotations(hints)
    }

    async fn run(self, app: &Arc<App>, arguments: JsonObject) -> Result<Recalled, Refusal> {
        let text = |name: &str| match arguments.get(name) {
            Some(Value::String(text)) => Ok(text.clone()),
            _ => Err(Refusal::BadInput(format!("give `{name}` as a string"))),
        };
        // Models fill in an optional argument with null or with nothing.
        let is_given = arguments.get("id").is_some_and(|id| !id.is_null() && id != "");
        let id = if is_given { Some(text("id")?) } else { None };
        let about = Inquiry { id, ..Inquiry::default() };
        let inquiry = match self {
            Self::Search => Inquiry { search: Some(text("words")?), ..about },
            Self::Read => Inquiry { read: Some(text("handle")?), ..about },
            Self::Ask => Inquiry { ask: Some(text("question")?), ..about },
            Self::Answers => Inquiry { answers: true, ..about },
        };
        Ok(inquire(&app.tenant, inquiry).await?)
    }
}
