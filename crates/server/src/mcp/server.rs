//! The protocol side of the MCP server.

use std::{io, sync::Arc};

use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    handler::server::common::reject_cursor,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
        ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
    },
    service::{RequestContext, ServerInitializeError},
};
use tokio::sync::Semaphore;
use truesync::search::JsonArguments;

use super::{
    tool_definitions::{GET_DOCUMENT_TOOL, INSTRUCTIONS, SEARCH_TOOL, list_tool_definitions},
    tools::{McpOptions, get_document, search_documents},
};

/// Each call holds a thread and a connection to the database.
const MAX_CONCURRENT_CALLS: usize = 4;

struct Handler {
    options: Arc<McpOptions>,
    permits: Arc<Semaphore>,
}

/// Blocks and serves one MCP client on stdin and stdout, until stdin is closed.
///
/// Fails if the runtime cannot be created, or if the client does not open a session as the protocol requires. Do not
/// call this from an asynchronous task.
pub fn serve_mcp(options: McpOptions) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let handler =
        Handler { options: Arc::new(options), permits: Arc::new(Semaphore::new(MAX_CONCURRENT_CALLS)) };
    let result = runtime.block_on(async {
        match handler.serve(rmcp::transport::stdio()).await {
            Ok(session) => session.waiting().await.map(drop).map_err(io::Error::other),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(io::Error::other(error)),
        }
    });
    // A pending read of stdin cannot be cancelled, and every commit of a running call is atomic.
    runtime.shutdown_background();
    result
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("truesync", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        request: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        reject_cursor(request.as_ref())?;
        Ok(ListToolsResult::with_all_items(list_tool_definitions()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let run_tool = match request.name.as_ref() {
            SEARCH_TOOL => search_documents,
            GET_DOCUMENT_TOOL => get_document,
            name => {
                let message = format!("there is no tool {name:?}; use {SEARCH_TOOL} or {GET_DOCUMENT_TOOL}");
                return Err(ErrorData::invalid_params(message, None));
            }
        };
        let arguments = JsonArguments::new(request.arguments.unwrap_or_default());
        let options = self.options.clone();
        let permit = self.permits.clone().acquire_owned().await;
        let job = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            match run_tool(&options, arguments) {
                Ok(value) => CallToolResult::structured(value),
                // The model sees a tool error and can correct its arguments, unlike a protocol error.
                Err(error) => CallToolResult::error(vec![ContentBlock::text((options.format_error)(&error))]),
            }
        });
        job.await
            .map(CallToolResponse::from)
            .map_err(|error| ErrorData::internal_error(error.to_string(), None))
    }
}
