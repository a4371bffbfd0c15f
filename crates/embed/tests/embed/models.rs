//! Tiny in-process models in directories.

use std::sync::Arc;

use serde_json::{Value, json};
use tempfile::TempDir;
use truesync_embed::{CancellationToken, EmbedError, Embedder, EmbeddingsConfig};

use crate::{
    fixture::{assert_close, assert_error, embed_document, open_embedder, parse_config},
    model_files::{
        ModelFiles, TABLE, build_onnx_model, build_static_model, build_tokenizer, encode_json,
        encode_tensors, write_files,
    },
};

fn open_model(files: &ModelFiles, mut settings: Value) -> (Arc<dyn Embedder>, TempDir) {
    let directory = TempDir::new().unwrap();
    write_files(&directory.path().join("model"), files);
    settings["model"] = json!(directory.path().join("model"));
    (open_embedder(settings), directory)
}

fn replace_file(mut files: ModelFiles, name: &'static str, content: Vec<u8>) -> ModelFiles {
    files.insert(name, content);
    files
}

#[test]
fn static_model_averages_known_tokens_without_a_limit() {
    let mut word_level_tokenizer = build_tokenizer();
    word_level_tokenizer["model"]["type"] = json!("WordLevel");
    for tokenizer in [build_tokenizer(), word_level_tokenizer] {
        let files = replace_file(build_static_model(), "tokenizer.json", encode_json(tokenizer));
        let (embedder, _directory) = open_model(&files, json!({}));
        assert!(embedder.is_in_process() && embedder.load_token_limit().unwrap().is_none());
        assert_close(&embed_document(&embedder, "A unknown b").unwrap(), &[0.6, 0.8], 1e-6);
        let long_text = "a ".repeat(5000) + &"b ".repeat(5000);
        assert_close(&embed_document(&embedder, &long_text).unwrap(), &[0.6, 0.8], 1e-3);
        assert_eq!(embedder.embed_query("unknown").unwrap(), [0.0, 0.0]);
    }
}

#[test]
fn static_model_applies_token_weights_and_shared_rows() {
    let tensors = [
        ("embeddings", vec![2, 2], vec![1.0, 0.0, 0.0, 1.0]),
        ("mapping", vec![6], vec![0.0, 0.0, 0.0, 1.0, 0.0, 0.0]),
        ("weights", vec![6], vec![1.0, 1.0, 1.0, 3.0, 4.0, 1.0]),
    ];
    let files = replace_file(build_static_model(), "model.safetensors", encode_tensors(&tensors));
    assert_close(&embed_document(&open_model(&files, json!({})).0, "a b").unwrap(), &[0.8, 0.6], 1e-6);
}

#[test]
fn dimensions_truncate_the_vector_before_normalization() {
    let (embedder, _directory) = open_model(&build_static_model(), json!({"dimensions": 1}));
    assert_eq!(embed_document(&embedder, "a b").unwrap(), [1.0]);
    assert!(embedder.get_model_name().ends_with("/1"));
    let (embedder, _directory) = open_model(&build_static_model(), json!({"dimensions": 3}));
    assert_error(embed_document(&embedder, "a"), "`embeddings.dimensions` is 3, and the model has only 2");
}

#[test]
fn pooling_follows_the_model_files() {
    for (pooling, expected) in [
        (json!({"pooling_mode_mean_tokens": true, "pooling_mode_cls_token": false}), [1.75, 2.25]),
        (json!({"pooling_mode_cls_token": true}), [1.0, 0.0]),
        (json!({"pooling_mode_max_tokens": true}), [6.0, 8.0]),
        (json!({"pooling_mode_mean_sqrt_len_tokens": true}), [3.5, 4.5]),
        (json!({"pooling_mode": "lasttoken"}), [0.0, 1.0]),
        (json!({"pooling_mode": "mean", "include_prompt": false}), [0.0, 4.5]),
    ] {
        let files = replace_file(build_onnx_model("Gather"), "1_Pooling/config.json", encode_json(pooling));
        let (embedder, _directory) = open_model(&files, json!({"document_prefix": "a "}));
        assert_eq!(embed_document(&embedder, "b").unwrap(), expected);
    }
}

#[test]
fn settings_override_the_prompts_of_the_model() {
    let prompts = encode_json(json!({"prompts": {"query": "a ", "passage": "b "}}));
    let files = replace_file(build_onnx_model("Gather"), "config_sentence_transformers.json", prompts);
    let (embedder, _directory) = open_model(&files, json!({}));
    assert_eq!(embedder.embed_query("a").unwrap(), [3.25, 0.25]);
    assert_eq!(embed_document(&embedder, "b").unwrap(), [0.25, 4.25]);
    let (overridden, _directory) = open_model(&files, json!({"query_prefix": "b ", "document_prefix": ""}));
    assert_eq!(overridden.embed_query("a").unwrap(), [1.75, 2.25]);
    assert_eq!(embed_document(&overridden, "a a").unwrap(), [3.25, 0.25]);
    assert_ne!(overridden.get_model_name(), embedder.get_model_name());
}

#[test]
fn document_past_the_token_limit_is_rejected_and_query_is_truncated() {
    let (embedder, _directory) = open_model(&build_onnx_model("Gather"), json!({"document_prefix": "a "}));
    let limit = embedder.load_token_limit().unwrap().unwrap();
    assert_eq!((limit.max_tokens, limit.count_tokens("abb"), limit.count_tokens("abbb")), (3, 3, 4));
    embed_document(&embedder, "abb").unwrap();
    let error = assert_error(embed_document(&embedder, "abbb"), "has 7 tokens, and the model accepts 1 to 6");
    assert!(matches!(error, EmbedError::Rejected(_)));
    assert_eq!(embedder.embed_query("a a a a b b b"), embedder.embed_query("a a a a"));

    let (embedder, _directory) =
        open_model(&build_onnx_model("Gather"), json!({"document_prefix": "a a a a "}));
    assert_error(embedder.load_token_limit(), "shorten `embeddings.document_prefix`");
}

#[test]
fn export_without_sentence_transformers_files_gets_the_settings_of_a_known_original() {
    for (original, expected_limit, expected_vector) in [
        ("sentence-transformers/all-MiniLM-L6-v2", 254, [0.6139, 0.7894]),
        ("owner/other", 510, [1.75, 2.25]),
    ] {
        let mut files = build_onnx_model("Gather");
        files.retain(|name, _| ["tokenizer.json", "onnx/model.onnx"].contains(name));
        files.insert("config.json", encode_json(json!({"_name_or_path": original})));
        files.insert("tokenizer_config.json", encode_json(json!({"model_max_length": 512})));
        let (embedder, _directory) = open_model(&files, json!({}));
        assert_eq!(embedder.load_token_limit().unwrap().unwrap().max_tokens, expected_limit);
        assert_close(&embed_document(&embedder, "a b").unwrap(), &expected_vector, 1e-4);
    }
}

#[test]
fn name_of_a_special_token_is_plain_text() {
    let mut tokenizer = build_tokenizer();
    tokenizer["added_tokens"] = json!([{"id": 2, "content": "[SEP]", "special": true, "single_word": false,
        "lstrip": false, "rstrip": false, "normalized": false}]);
    let files = replace_file(build_onnx_model("Gather"), "tokenizer.json", encode_json(tokenizer));
    let limit = open_model(&files, json!({})).0.load_token_limit().unwrap().unwrap();
    assert_eq!(limit.count_tokens("[SEP]"), 3);
}

#[test]
fn cancelled_token_stops_inference() {
    let (embedder, _directory) = open_model(&build_onnx_model("Gather"), json!({}));
    let cancellation = CancellationToken::default();
    cancellation.cancel();
    assert_eq!(embedder.embed_documents(&["a"], &cancellation), Err(EmbedError::Cancelled));
}

#[test]
fn directory_name_depends_only_on_the_content_of_its_files() {
    let (embedder, directory) = open_model(&build_static_model(), json!({}));
    let name = embedder.get_model_name();
    assert_eq!(open_model(&build_static_model(), json!({})).0.get_model_name(), name);
    let mut table = TABLE.to_vec();
    table[7] = 0.5;
    let model_directory = directory.path().join("model");
    let weights = encode_tensors(&[("embeddings", vec![6, 2], table)]);
    std::fs::write(model_directory.join("model.safetensors"), weights).unwrap();
    assert_ne!(open_embedder(json!({"model": model_directory})).get_model_name(), name);
}

#[test]
fn relative_directory_is_stored_as_an_absolute_path() {
    let directory = TempDir::new().unwrap();
    write_files(&directory.path().join("models/tiny"), &build_static_model());
    for model in ["models/tiny", "./models/tiny"] {
        let config =
            EmbeddingsConfig { directory: directory.path().into(), ..parse_config(json!({"model": model})) };
        let stored = serde_json::to_value(config.to_stored()).unwrap();
        assert_eq!(stored, json!({"model": directory.path().join("models/tiny")}));
        assert_eq!(open_embedder(stored).get_model_name(), config.open().unwrap().get_model_name());
    }
}

#[test]
fn unusable_model_gets_an_error_with_the_cause() {
    let remove_file = |mut files: ModelFiles, name| {
        files.remove(name);
        files
    };
    let replace_modules =
        |module| replace_file(build_onnx_model("Gather"), "modules.json", encode_json(json!([module])));
    let replace_weights = |shape, values| {
        replace_file(
            build_static_model(),
            "model.safetensors",
            encode_tensors(&[("embeddings", shape, values)]),
        )
    };
    let safetensors_transformer = replace_file(
        remove_file(build_onnx_model("Gather"), "onnx/model.onnx"),
        "model.safetensors",
        encode_tensors(&[("embeddings", vec![6, 2], TABLE.to_vec())]),
    );
    for (files, expected_text) in [
        (ModelFiles::new(), "is not a directory"),
        (remove_file(build_static_model(), "tokenizer.json"), "has no file \"tokenizer.json\""),
        (remove_file(build_onnx_model("Gather"), "onnx/model.onnx"), "has no onnx/model.onnx"),
        (build_onnx_model("Unheard"), "Unheard"),
        (build_onnx_model("Unheard"), "choose another model"),
        (replace_modules(json!({"path": "2_Dense", "type": "models.Dense"})), "unsupported module \"Dense\""),
        (replace_modules(json!({"path": "../other", "type": "models.Pooling"})), "outside its directory"),
        (replace_weights(vec![2, 2], vec![1.0; 4]), "no row for token 3"),
        (replace_weights(vec![6, 0], Vec::new()), "no non-empty tensor embeddings"),
        (safetensors_transformer, "set `embeddings.model` to an ONNX export"),
    ] {
        assert_error(embed_document(&open_model(&files, json!({})).0, "a"), expected_text);
    }
}

#[test]
fn truncated_file_is_named_in_the_error() {
    for files in [build_static_model(), build_onnx_model("Gather")] {
        for (name, content) in &files {
            for length in [0, content.len() / 2] {
                let files = replace_file(files.clone(), name, content[..length].to_vec());
                assert_error(embed_document(&open_model(&files, json!({})).0, "a"), name);
            }
        }
    }
}

#[test]
fn server_setting_without_a_url_is_refused() {
    let config = parse_config(json!({"model": "owner/name", "api_key_env": "KEY"}));
    assert_error(config.open().map(drop), "set `embeddings.url`");
}
