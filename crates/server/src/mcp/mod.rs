//! A Model Context Protocol server on stdin and stdout.

mod server;
mod tool_definitions;
mod tools;

pub use server::serve_mcp;
pub use tools::McpOptions;
