//! Builds tiny models of each kind.

use std::{collections::BTreeMap, path::Path};

use serde_json::{Value, json};

pub type ModelFiles = BTreeMap<&'static str, Vec<u8>>;

const VOCABULARY: [&str; 6] = ["[UNK]", "[CLS]", "[SEP]", "a", "b", "##b"];
/// The vector of each token in `VOCABULARY`.
pub const TABLE: [f32; 12] = [9.0, 9.0, 1.0, 0.0, 0.0, 1.0, 6.0, 0.0, 0.0, 8.0, 2.0, 2.0];

pub fn encode_json(value: Value) -> Vec<u8> {
    value.to_string().into_bytes()
}

pub fn write_files(directory: &Path, files: &ModelFiles) {
    for (name, content) in files {
        let path = directory.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }
}

fn encode_floats(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

pub fn encode_tensors(tensors: &[(&str, Vec<usize>, Vec<f32>)]) -> Vec<u8> {
    let (mut header, mut data) = (json!({}), Vec::new());
    for (name, shape, values) in tensors {
        let offsets = [data.len(), data.len() + 4 * values.len()];
        header[name] = json!({"dtype": "F32", "shape": shape, "data_offsets": offsets});
        data.extend(encode_floats(values));
    }
    let header = encode_json(header);
    [&(header.len() as u64).to_le_bytes()[..], &header, &data].concat()
}

/// The truncation and padding in this file must be ignored.
pub fn build_tokenizer() -> Value {
    let vocabulary: BTreeMap<_, _> = VOCABULARY.into_iter().zip(0..).collect();
    json!({
        "version": "1.0",
        "truncation": {"max_length": 3, "strategy": "LongestFirst", "stride": 0},
        "padding": {"strategy": {"Fixed": 16}, "direction": "Right", "pad_id": 0, "pad_type_id": 0, "pad_token": "[UNK]"},
        "added_tokens": [],
        "normalizer": {"type": "BertNormalizer", "lowercase": true, "clean_text": true, "handle_chinese_chars": true,
            "strip_accents": null},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
        "model": {"type": "WordPiece", "vocab": vocabulary, "unk_token": "[UNK]", "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100},
    })
}

pub fn build_static_model() -> ModelFiles {
    ModelFiles::from([
        ("config.json", encode_json(json!({"model_type": "model2vec", "normalize": true}))),
        ("tokenizer.json", encode_json(build_tokenizer())),
        ("model.safetensors", encode_tensors(&[("embeddings", vec![6, 2], TABLE.to_vec())])),
    ])
}

fn build_transformer_files() -> ModelFiles {
    let modules = json!([
        {"path": "", "type": "sentence_transformers.models.Transformer"},
        {"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"},
    ]);
    ModelFiles::from([
        ("config.json", encode_json(json!({"model_type": "bert"}))),
        ("modules.json", encode_json(modules)),
        ("1_Pooling/config.json", encode_json(json!({"pooling_mode_mean_tokens": true}))),
        ("sentence_bert_config.json", encode_json(json!({"max_seq_length": 6}))),
        ("tokenizer.json", encode_json(build_tokenizer())),
    ])
}

/// An ONNX graph that applies `operator` to `TABLE` and the token ids, and accepts 6 tokens.
pub fn build_onnx_model(operator: &str) -> ModelFiles {
    // A Protocol Buffers field of fewer than 16,384 bytes.
    let encode_field = |number: u8, content: &[u8]| {
        [&[number << 3 | 2, content.len() as u8 | 0x80, (content.len() >> 7) as u8], content].concat()
    };
    let node = [(1, "table"), (1, "input_ids"), (2, "last_hidden_state"), (4, operator)]
        .map(|(number, text)| encode_field(number, text.as_bytes()));
    // The first bytes are the dimensions 6 and 2, and the type float32.
    let table = [vec![8, 6, 8, 2, 16, 1], encode_field(8, b"table"), encode_field(9, &encode_floats(&TABLE))];
    let graph = [
        encode_field(1, &node.concat()),
        encode_field(5, &table.concat()),
        encode_field(11, &encode_field(1, b"input_ids")),
        encode_field(12, &encode_field(1, b"last_hidden_state")),
    ];
    // The format version, the graph and the operator set.
    let model = [vec![8, 8], encode_field(7, &graph.concat()), encode_field(8, &[16, 14])].concat();
    let mut files = build_transformer_files();
    files.insert("onnx/model.onnx", model);
    files
}
