//! Prints what the library computes for each `{"text": …}` line of stdin, so that it can be
//! compared with PyTorch: `dump MODEL [--precision P] [--details N]`.

use std::io::stdin;

use bert_fallback::{ModelOptions, Pooling, TextClassifier, TextEncoder, TextExplainer};
use clap::Parser;
use emb_gam_core::model::{Embedder, Gradient, ModelError};
use serde_json::{Value, json};

#[derive(Parser)]
struct Args {
    model: String,
    /// Also embed and explain this many texts
    #[arg(long, default_value_t)]
    details: usize,
    #[command(flatten)]
    options: ModelOptions,
}

fn main() -> Result<(), ModelError> {
    let Args { model, details, options } = Args::parse();
    let rows = serde_json::Deserializer::from_reader(stdin().lock()).into_iter::<Value>();
    let rows: Vec<Value> = rows.collect::<Result<_, _>>()?;
    let texts: Vec<&str> = rows.iter().filter_map(|row| row["text"].as_str()).collect();

    let mut results = Vec::new();
    let classifier = TextClassifier::load(&model, &options)?;
    for (text, logits) in texts.iter().zip(classifier.logits(&texts)?) {
        let mut probabilities = logits.clone();
        classifier.head().activate(&mut probabilities);
        let ids = classifier.token_ids(text)?;
        results.push(json!({ "ids": ids, "logits": logits, "probabilities": probabilities }));
    }
    if details > 0 {
        let texts = &texts[..details];
        for (key, pooling) in [("mean_hidden", Pooling::Mean), ("pooled", Pooling::Pooler)] {
            let encoder = TextEncoder::load(&model, pooling, &options)?;
            for (result, vector) in
                results.iter_mut().zip(encoder.embed(texts)?.chunks(encoder.width()))
            {
                result[key] = json!(vector);
            }
        }
        for (key, gradient) in [("gradient", Gradient::Plain), ("relevance", Gradient::Relevance)] {
            let explained = TextExplainer::load(&model, gradient, &options)?.saliency(texts)?;
            for (result, text) in results.iter_mut().zip(explained) {
                result[key] = text.tokens.iter().map(|t| json!([t.l2, t.sum, t.dot])).collect();
            }
        }
    }
    results.iter().for_each(|result| println!("{result}"));
    Ok(())
}
