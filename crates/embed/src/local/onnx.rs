//! Runs a transformer's ONNX graph.

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use rten::{LoadErrorKind, Model, ModelOptions, NodeId, RunOptions, ThreadPool, Value};

use crate::error::EmbedError;

/// The names that exporters give to the output with one vector per token.
const OUTPUT_NAMES: [&str; 2] = ["last_hidden_state", "token_embeddings"];

/// The id of the process that started rten's global thread pool, or 0.
static GLOBAL_POOL_PROCESS_ID: AtomicU32 = AtomicU32::new(0);

#[derive(Clone, Copy)]
enum Input {
    TokenIds,
    AttentionMask,
    TokenTypes,
    Positions,
}

pub(super) struct OnnxModel {
    path: PathBuf,
    model: Model,
    inputs: Vec<(NodeId, Input)>,
    output: NodeId,
}

impl OnnxModel {
    pub fn load(path: &Path) -> Result<Self, EmbedError> {
        // Graph optimization and weight prepacking always run on rten's global thread pool, whose threads a forked child lacks.
        let process_id = std::process::id();
        let is_pool_usable = match GLOBAL_POOL_PROCESS_ID.compare_exchange(0, process_id, Relaxed, Relaxed) {
            Ok(_) => true,
            Err(owner_id) => owner_id == process_id,
        };
        let result = ModelOptions::with_all_ops()
            .enable_optimization(is_pool_usable)
            .prepack_weights(is_pool_usable)
            .load_file(path);
        let model = result.map_err(|error| match error.kind() {
            LoadErrorKind::OperatorInvalid => create_unsupported_error(path, error),
            _ => EmbedError::from_invalid_file(path, error),
        })?;
        let mut inputs = Vec::new();
        for &node_id in model.input_ids() {
            let input = match model.node_info(node_id).and_then(|node| node.name()).unwrap_or_default() {
                "input_ids" => Input::TokenIds,
                "attention_mask" => Input::AttentionMask,
                "token_type_ids" => Input::TokenTypes,
                "position_ids" => Input::Positions,
                name => return Err(create_unsupported_error(path, format!("it needs the input {name:?}"))),
            };
            inputs.push((node_id, input));
        }
        let named_output = OUTPUT_NAMES.iter().find_map(|name| model.find_node(name));
        let Some(output) = named_output.or(model.output_ids().first().copied()) else {
            return Err(create_unsupported_error(path, "it has no output"));
        };
        Ok(Self { path: path.to_owned(), model, inputs, output })
    }

    /// Returns the vectors of all tokens, concatenated. One text is run at a time, because a quantized graph scales
    /// its activations over the entire batch.
    pub fn encode_tokens(&self, token_ids: &[u32]) -> Result<Vec<f32>, EmbedError> {
        let token_count = token_ids.len();
        let mut inputs = Vec::new();
        for &(node_id, input) in &self.inputs {
            let values: Vec<i32> = match input {
                Input::TokenIds => token_ids.iter().map(|id| id.cast_signed()).collect(),
                Input::AttentionMask => vec![1; token_count],
                Input::TokenTypes => vec![0; token_count],
                Input::Positions => (0..).take(token_count).collect(),
            };
            let value = Value::from_shape([1, token_count], values);
            inputs
                .push((node_id, value.map_err(|error| create_unsupported_error(&self.path, error))?.into()));
        }
        // Callers run one text per core. The pool is not kept, because a forked child would lack its thread.
        let options = RunOptions::default().with_thread_pool(Some(Arc::new(ThreadPool::with_num_threads(1))));
        let [output] = self.model.run_n(inputs, [self.output], Some(options)).map_err(|error| {
            EmbedError::Rejected(format!(
                "cannot run {} on {token_count} tokens: {error}",
                self.path.display()
            ))
        })?;
        match output.into_shape_vec::<f32, 3>() {
            Ok(([1, row_count, width], states)) if row_count == token_count && width > 0 => Ok(states),
            _ => Err(create_unsupported_error(&self.path, "its output is not one float32 vector per token")),
        }
    }
}

fn create_unsupported_error(path: &Path, cause: impl std::fmt::Display) -> EmbedError {
    EmbedError::Configuration(format!(
        "cannot run {} in process: {cause}; choose another model, or run it on a server and set `embeddings.url`",
        path.display()
    ))
}
