//! Converts text to token ids, as a model's `tokenizer.json` specifies.

use std::path::Path;

use serde::Deserialize;
use tokenizers::EncodeOptions;

use super::spec::read_text_file;
use crate::error::EmbedError;

pub(super) struct Tokenizer {
    pipeline: tokenizers::Tokenizer,
    /// Whether text is lowercased before the file's own normalization.
    is_lowercasing: bool,
    pub unknown_id: Option<u32>,
    /// The special tokens that a transformer expects before the text.
    pub leading_ids: Vec<u32>,
    /// The special tokens that a transformer expects after the text.
    pub trailing_ids: Vec<u32>,
}

#[derive(Deserialize)]
struct TokenizerFile {
    model: UnknownToken,
}

#[derive(Deserialize)]
struct UnknownToken {
    unk_id: Option<u32>,
    unk_token: Option<String>,
}

impl Tokenizer {
    pub fn load(path: &Path, is_lowercasing: bool) -> Result<Self, EmbedError> {
        Self::parse(&read_text_file(path)?, is_lowercasing)
            .map_err(|error| EmbedError::from_invalid_file(path, error))
    }

    fn parse(json: &str, is_lowercasing: bool) -> tokenizers::Result<Self> {
        let pipeline = tokenizers::from_str(json)?;
        let TokenizerFile { model } = serde_json::from_str(json)?;
        let unknown_id = model.unk_id.or_else(|| pipeline.token_to_id(model.unk_token.as_ref()?));
        let template = pipeline.get_post_processor().single();
        let leading_ids = template.prefix.iter().map(|(token, _)| token.id()).collect();
        let trailing_ids = template.suffix.iter().map(|(token, _)| token.id()).collect();
        Ok(Self { pipeline, is_lowercasing, unknown_id, leading_ids, trailing_ids })
    }

    /// Returns all tokens of `text`, without special tokens. A special token's name in `text` is plain text.
    pub fn tokenize_text(&self, text: &str) -> Result<Vec<u32>, EmbedError> {
        let lowercase_text = self.is_lowercasing.then(|| text.to_lowercase());
        let text = lowercase_text.as_deref().unwrap_or(text);
        let options = EncodeOptions::no_specials()
            .with_encode_special_tokens(true)
            .without_padding()
            .without_truncation();
        let mut tokens = Vec::new();
        self.pipeline
            .encode_into(text, &options, &mut tokens)
            .map_err(|error| EmbedError::Rejected(format!("cannot tokenize the text: {error}")))?;
        Ok(tokens.into_iter().map(u32::from).collect())
    }
}
