//! `emb-gam status`: what a running router is doing.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::Context;
use emb_gam_router::{Finding, Severity};
use serde::Deserialize;

use crate::client::ClientArgs;
use crate::output::{printable, write_json};

const LINE_WIDTH: usize = 100;

#[derive(clap::Args)]
#[command(mut_arg("classifier", |flag| flag.help("Show only this classifier")))]
pub(crate) struct Args {
    /// The router's HTTP port; with TLS, https://HOST:PORT
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:9090")]
    addr: String,

    /// Print the reply of GET /status, which has the figures too
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    client: ClientArgs,
}

/// Of the router, or of one of its classifiers.
#[derive(Deserialize)]
struct Words {
    answers: Vec<Finding>,
    #[serde(default)]
    classifiers: BTreeMap<String, Words>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let (status, out) =
        (emb_gam_client::status(&args.addr, &args.client.options())?, &mut io::stdout());
    if args.json {
        return write_json(out, &status);
    }
    let router =
        Words::deserialize(status).context("the router is of another release; try --json")?;
    let scheme = if args.addr.contains("://") { "" } else { "http://" };
    writeln!(out, "The router's page is at {scheme}{}/ui", args.addr.trim_end_matches('/'))?;
    write_answers(out, &router.answers)?;
    for (name, classifier) in &router.classifiers {
        writeln!(out, "\n== {} ==", printable(name))?;
        write_answers(out, &classifier.answers)?;
    }
    Ok(())
}

fn write_answers(out: &mut impl Write, answers: &[Finding]) -> io::Result<()> {
    for Finding { question, level, lines, .. } in answers {
        let mark = match level {
            Severity::Ok => "",
            Severity::Warning => " [warning]",
            Severity::Alarm => " [ALARM]",
        };
        writeln!(out, "\n{}{mark}", printable(question))?;
        lines.iter().try_for_each(|line| write_wrapped(out, &printable(line)))?;
    }
    Ok(())
}

fn write_wrapped(out: &mut impl Write, sentence: &str) -> io::Result<()> {
    let mut line = " ".to_owned();
    for word in sentence.split(' ') {
        if line.len() > 1 && line.chars().count() + word.chars().count() >= LINE_WIDTH {
            writeln!(out, "{}", std::mem::replace(&mut line, " ".into()))?;
        }
        line = line + " " + word;
    }
    writeln!(out, "{line}")
}
