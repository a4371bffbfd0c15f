//! Reads a model's configuration files, and selects the files that it needs.

use std::{
    fs::File,
    io::Read,
    path::{Component, Path, PathBuf},
};

use serde_json::Value;

use super::pooling::Pooling;
use crate::error::EmbedError;

const MAX_TEXT_FILE_BYTES: u64 = 256 << 20;
const DEFAULT_MAX_TOKENS: u64 = 512;
/// Attention takes time and memory quadratic in the token count.
const MAX_TOKENS_LIMIT: u64 = 8192;
/// These architectures reserve two positions for padding.
const OFFSET_POSITION_MODEL_TYPES: [&str; 4] = ["camembert", "mpnet", "roberta", "xlm-roberta"];
/// In order of preference.
const ONNX_FILES: [&str; 4] =
    ["onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx"];
/// An ONNX export often lacks the sentence-transformers files, and names its original model in `config.json`. These
/// are the token limits of known originals, all of which use mean pooling and normalization.
const ORIGINAL_MODEL_TOKEN_LIMITS: [(&str, u64); 1] = [("sentence-transformers/all-MiniLM-L6-v2", 256)];

/// Returns the local path of a model's file, given its relative path, or `None` if the model has no such file.
pub(super) type FileLocator<'a> = dyn FnMut(&str) -> Result<Option<PathBuf>, EmbedError> + 'a;

pub(super) enum Weights {
    Static(PathBuf),
    Onnx(PathBuf),
}

pub(super) struct ModelSpec {
    pub tokenizer_path: PathBuf,
    pub weights: Weights,
    /// The relative path of a transformer's weights, of which a model may have several variants.
    pub onnx_file: Option<String>,
    /// The limit on a text's tokens, special ones included. A static model has none.
    pub max_tokens: Option<usize>,
    pub pooling: Pooling,
    pub is_prompt_pooled: bool,
    pub is_normalized: bool,
    pub is_lowercasing: bool,
    pub query_prompt: String,
    pub document_prompt: String,
}

/// The contents of `modules.json`.
#[derive(Default)]
struct Modules {
    /// The directory of the weights and the tokenizer: empty, or ending in `/`.
    model_directory: String,
    pooling_directory: Option<String>,
    is_static: bool,
    is_normalized: bool,
}

struct SpecReader<'a, 'b> {
    model: &'a str,
    locate_file: &'a mut FileLocator<'b>,
}

impl ModelSpec {
    /// Calls `locate_file` for every file that affects a vector, and for the weights last. `model` is for messages.
    pub fn read(model: &str, locate_file: &mut FileLocator) -> Result<Self, EmbedError> {
        let mut reader = SpecReader { model, locate_file };
        let modules = reader.read_modules()?;
        let directory = &modules.model_directory;
        let config = reader.read_json(&format!("{directory}config.json"))?;
        let prompt_config = reader.read_json("config_sentence_transformers.json")?;
        let sentence_config = reader.read_json(&format!("{directory}sentence_bert_config.json"))?;
        let pooling_config = match &modules.pooling_directory {
            Some(directory) => parse_json_file(&reader.require_file(&format!("{directory}config.json"))?)?,
            None => Value::Null,
        };
        let pooling = reader.parse_pooling(&pooling_config)?;
        let tokenizer_path = reader.require_file(&format!("{directory}tokenizer.json"))?;
        let is_static = modules.is_static || config["model_type"] == "model2vec";
        let original_limit = find_original_token_limit(&config).filter(|_| sentence_config.is_null());
        let (max_tokens, onnx_file, weights) = if is_static {
            (None, None, Weights::Static(reader.require_file(&format!("{directory}model.safetensors"))?))
        } else {
            let sentence_limit = sentence_config["max_seq_length"].as_u64().or(original_limit);
            let max_tokens = reader.read_max_tokens(directory, &config, sentence_limit)?;
            let (onnx_file, path) = reader.locate_onnx_file(directory)?;
            (Some(max_tokens), Some(onnx_file), Weights::Onnx(path))
        };
        Ok(Self {
            tokenizer_path,
            weights,
            onnx_file,
            max_tokens,
            pooling,
            is_prompt_pooled: pooling_config["include_prompt"] != false,
            is_normalized: modules.is_normalized
                || original_limit.is_some()
                || (is_static && config["normalize"] == true),
            is_lowercasing: sentence_config["do_lower_case"] == true,
            query_prompt: find_prompt(&prompt_config, &["query"]),
            document_prompt: find_prompt(&prompt_config, &["document", "passage", "corpus"]),
        })
    }
}

impl SpecReader<'_, '_> {
    fn read_modules(&mut self) -> Result<Modules, EmbedError> {
        let mut modules = Modules::default();
        for module in self.read_json("modules.json")?.as_array().into_iter().flatten() {
            let mut directory = String::new();
            for component in Path::new(module["path"].as_str().unwrap_or_default()).components() {
                match component {
                    Component::Normal(name) => directory += &format!("{}/", name.display()),
                    Component::CurDir => {}
                    _ => return Err(self.create_error("has a path in modules.json outside its directory")),
                }
            }
            match module["type"].as_str().and_then(|path| path.rsplit('.').next()).unwrap_or_default() {
                "Transformer" => modules.model_directory = directory,
                "StaticEmbedding" => (modules.model_directory, modules.is_static) = (directory, true),
                "Pooling" => modules.pooling_directory = Some(directory),
                "Normalize" => modules.is_normalized = true,
                name => return Err(self.create_error(&format!("has the unsupported module {name:?}"))),
            }
        }
        Ok(modules)
    }

    fn parse_pooling(&self, config: &Value) -> Result<Pooling, EmbedError> {
        // Older files have a flag for each mode.
        let flags = config.as_object().into_iter().flatten().filter(|(_, value)| **value == true);
        let mut modes: Vec<_> = flags.filter_map(|(key, _)| key.strip_prefix("pooling_mode_")).collect();
        match &config["pooling_mode"] {
            Value::String(mode) => modes = vec![mode],
            Value::Array(values) => modes = values.iter().filter_map(Value::as_str).collect(),
            _ => {}
        }
        match modes[..] {
            [] | ["mean" | "mean_tokens"] => Ok(Pooling::Mean),
            ["cls" | "cls_token"] => Ok(Pooling::FirstToken),
            ["lasttoken"] => Ok(Pooling::LastToken),
            ["max" | "max_tokens"] => Ok(Pooling::Max),
            ["mean_sqrt_len_tokens"] => Ok(Pooling::MeanSqrtLength),
            _ => Err(self.create_error(&format!("has the unsupported pooling {modes:?}"))),
        }
    }

    fn read_max_tokens(
        &mut self,
        directory: &str,
        config: &Value,
        sentence_limit: Option<u64>,
    ) -> Result<usize, EmbedError> {
        let declared_limit = match sentence_limit {
            Some(limit) => Some(limit),
            None => {
                self.read_json(&format!("{directory}tokenizer_config.json"))?["model_max_length"].as_u64()
            }
        };
        let has_offset = OFFSET_POSITION_MODEL_TYPES.iter().any(|name| config["model_type"] == *name);
        let reserved_count = if has_offset { 2 } else { 0 };
        let position_count =
            config["max_position_embeddings"].as_u64().map(|count| count.saturating_sub(reserved_count));
        let limit = declared_limit.into_iter().chain(position_count).min().unwrap_or(DEFAULT_MAX_TOKENS);
        Ok(limit.min(MAX_TOKENS_LIMIT) as usize)
    }

    /// Returns the relative path and the local path of a transformer's weights.
    fn locate_onnx_file(&mut self, directory: &str) -> Result<(String, PathBuf), EmbedError> {
        for name in ONNX_FILES {
            let name = format!("{directory}{name}");
            if let Some(path) = (self.locate_file)(&name)? {
                // A large graph keeps its weights in a second file.
                (self.locate_file)(&format!("{name}_data"))?;
                return Ok((name, path));
            }
        }
        Err(EmbedError::Configuration(format!(
            "the model {:?} has no onnx/model.onnx, and a transformer runs in process only from an ONNX file; set \
             `embeddings.model` to an ONNX export (`optimum-cli export onnx` writes one), or run the model on a \
             server and set `embeddings.url`",
            self.model
        )))
    }

    /// Returns null if the model has no such file.
    fn read_json(&mut self, name: &str) -> Result<Value, EmbedError> {
        match (self.locate_file)(name)? {
            Some(path) => parse_json_file(&path),
            None => Ok(Value::Null),
        }
    }

    fn require_file(&mut self, name: &str) -> Result<PathBuf, EmbedError> {
        (self.locate_file)(name)?.ok_or_else(|| self.create_error(&format!("has no file {name:?}")))
    }

    fn create_error(&self, problem: &str) -> EmbedError {
        EmbedError::Configuration(format!(
            "the model {:?} {problem}; choose another model, or run it on a server and set `embeddings.url`",
            self.model
        ))
    }
}

fn find_original_token_limit(config: &Value) -> Option<u64> {
    let entry = ORIGINAL_MODEL_TOKEN_LIMITS.iter().find(|(name, _)| config["_name_or_path"] == *name);
    entry.map(|(_, limit)| *limit)
}

fn find_prompt(config: &Value, names: &[&str]) -> String {
    let names = names.iter().copied().chain(config["default_prompt_name"].as_str());
    let mut prompts = names.filter_map(|name| config["prompts"][name].as_str());
    prompts.find(|prompt| !prompt.is_empty()).unwrap_or_default().to_owned()
}

fn parse_json_file(path: &Path) -> Result<Value, EmbedError> {
    serde_json::from_str(&read_text_file(path)?).map_err(|error| EmbedError::from_invalid_file(path, error))
}

pub(super) fn read_text_file(path: &Path) -> Result<String, EmbedError> {
    let read = || {
        let mut file = File::open(path)?;
        if file.metadata()?.len() > MAX_TEXT_FILE_BYTES {
            return Err(std::io::Error::other(format!("it exceeds {} MiB", MAX_TEXT_FILE_BYTES >> 20)));
        }
        let mut text = String::new();
        file.read_to_string(&mut text)?;
        Ok(text)
    };
    read().map_err(|error| EmbedError::from_invalid_file(path, error))
}
