//! Measures an in-process model on one core: `cargo run --release -p truesync-embed --example measure MODEL FILE`.
//!
//! Each line of FILE is one text. The vectors are printed as JSON lines, and the times go to stderr.

use std::time::Instant;

use truesync_embed::{CancellationToken, EmbeddingsConfig};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, model, path] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: measure MODEL FILE".into());
    };
    let (content, cancellation) = (std::fs::read_to_string(path)?, CancellationToken::default());
    let texts: Vec<_> = content.lines().collect();
    let embedder = EmbeddingsConfig { model: model.clone(), ..EmbeddingsConfig::default() }.open()?;

    measure_stage("prepare the files", || embedder.prepare_model(&cancellation))?;
    let token_limit = measure_stage("load the token limit", || embedder.load_token_limit())?;
    for stage in ["embed the first query", "embed another query"] {
        measure_stage(stage, || embedder.embed_query("how long is the refund window"))?;
    }
    measure_stage("embed the first document", || embedder.embed_documents(&texts[..1], &cancellation))?;
    if let Some(limit) = token_limit {
        let count_tokens = || texts.iter().map(|text| limit.count_tokens(text)).sum::<usize>();
        eprintln!("{} tokens", measure_stage("count the tokens", count_tokens));
    }
    let stage = format!("embed {} documents with {}", texts.len(), embedder.get_model_name());
    for vector in measure_stage(&stage, || embedder.embed_documents(&texts, &cancellation))? {
        println!("{vector:?}");
    }
    Ok(())
}

fn measure_stage<T>(name: &str, run: impl FnOnce() -> T) -> T {
    let started_at = Instant::now();
    let result = run();
    eprintln!("{:>10.1?} to {name}", started_at.elapsed());
    result
}
