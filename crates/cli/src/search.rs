//! The commands `search`, `principals` and `mcp`.

use std::{io::Write, slice, sync::Arc};

use serde_json::json;
use truesync::{
    Caller, Mirror, Principal, SyncOptions,
    search::{SearchQuery, parse_since},
};
use truesync_server::McpOptions;

use crate::{
    arguments::SearchArguments,
    context::Context,
    exit::{self, CommandError, Exit},
    output::{self, escape_inline, print_stderr, write_json_line},
    progress::Progress,
    search_output::write_hits,
    wording,
};

pub fn run_search(context: &Context, arguments: &SearchArguments) -> Result<Exit, CommandError> {
    let query = build_query(arguments)?;
    let pipeline = context.config.derive.open()?;
    exit::install_interrupt_handler();
    let progress = Arc::new(Progress::new("search", None, None));
    let options = SyncOptions { observer: progress.clone(), ..SyncOptions::default() };
    let outcome = context.pool.search(&query, &pipeline, &options);
    progress.finish();
    let results = outcome?;

    for warning in &results.warnings {
        print_stderr(format_args!("warning: {warning}"));
    }
    if results.hits.is_empty() {
        print_stderr(format_no_results_message(&query));
    }
    let mut out = output::buffered_stdout();
    if context.json {
        for hit in &results.hits {
            write_json_line(&mut out, hit)?;
        }
    } else {
        write_hits(&mut out, &results.hits, &query.text)?;
    }
    out.flush()?;
    Ok(Exit::Success)
}

fn build_query(arguments: &SearchArguments) -> truesync::Result<SearchQuery> {
    let caller = if arguments.all { Caller::Unrestricted } else { select_caller(&arguments.principals) };
    let mut query = SearchQuery::new(arguments.query.join(" "), caller);
    query.mode = arguments.mode.map(Into::into);
    query.sources = arguments.sources.clone();
    query.since = arguments.since.as_deref().map(parse_since).transpose()?;
    query.metadata = arguments.metadata.clone();
    query.limit = arguments.limit.unwrap_or(query.limit);
    Ok(query)
}

/// `principals` are the values of `--as`.
fn select_caller(principals: &[Principal]) -> Caller {
    if principals.is_empty() { Caller::Operator } else { Caller::Named(principals.to_vec()) }
}

/// Depends on `query` alone, so that it reveals nothing about documents that the caller may not read.
fn format_no_results_message(query: &SearchQuery) -> String {
    let has_filter = !query.sources.is_empty() || query.since.is_some() || !query.metadata.is_empty();
    let next_step = if has_filter { "try other words or fewer filters" } else { "try other words" };
    let scope = match query.caller {
        Caller::Operator => ". Without --as PRINCIPAL, restricted documents are not searched",
        Caller::Named(_) => {
            ". With --as, only documents that are public or granted to those principals are searched"
        }
        Caller::Unrestricted => "",
    };
    format!("no results; {next_step}{scope}")
}

pub fn list_principals(mirror: &mut Mirror, json: bool, principal: &Principal) -> Result<Exit, CommandError> {
    let mut out = output::buffered_stdout();
    for principal in mirror.list_principals(slice::from_ref(principal))? {
        let text = principal.to_string();
        if json {
            let line = json!({"principal": text, "kind": principal.kind, "identifier": principal.identifier});
            write_json_line(&mut out, &line)?;
        } else {
            writeln!(out, "{}", escape_inline(&text))?;
        }
    }
    out.flush()?;
    Ok(Exit::Success)
}

pub fn run_mcp_server(context: Context, principals: &[Principal]) -> Result<Exit, CommandError> {
    // A client often starts the server in another working directory, so a missing database is reported immediately.
    context.pool.with_reader(|_| Ok(()))?;
    let options = McpOptions {
        pipeline: context.config.derive.open()?,
        pool: context.pool,
        caller: select_caller(principals),
        format_error: wording::format_error,
    };
    truesync_server::serve_mcp(options).map_err(CommandError::Mcp)?;
    Ok(Exit::Success)
}
