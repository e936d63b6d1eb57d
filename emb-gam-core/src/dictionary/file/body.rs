//! The body: like things stand together in sections, since that is what deflate compresses well.

use serde::{Deserialize, Serialize};

use super::bytes::{Reader, Writer};
use crate::dictionary::lexicon::Parts;
use crate::dictionary::sketch::{MAX_HASHES, Sketch};
use crate::dictionary::temperature::Temperature;
use crate::dictionary::{
    Dictionary, MAX_ORDER, Origin, Scope, check_weights, from_units, to_units,
};
use crate::head::Head;
use crate::words::Splitting;

const MAX_NGRAMS: usize = 1 << 24;
const MAX_WEIGHTS: usize = 1 << 28;
const MAX_DESCRIPTION_BYTES: usize = 1 << 25;

#[derive(Serialize, Deserialize)]
struct Description {
    labels: Vec<String>,
    #[serde(default, skip_serializing_if = "Head::is_single")]
    head: Head,
    word_splitting: Splitting,
    intercept: Vec<f32>,
    balance: Vec<f32>,
    scopes: Vec<Scope>,
    temperature: Temperature,
    facts: Origin,
}

pub(super) fn fits(ngrams: usize, classes: usize) -> bool {
    ngrams <= MAX_NGRAMS && ngrams * classes <= MAX_WEIGHTS
}

pub(super) fn encode(dictionary: &Dictionary) -> Vec<u8> {
    let description = Description {
        labels: dictionary.labels.clone(),
        head: dictionary.head,
        word_splitting: dictionary.splitting(),
        intercept: dictionary.intercept.clone(),
        balance: dictionary.balance.clone(),
        scopes: dictionary.scopes.clone(),
        temperature: dictionary.temperature.clone(),
        facts: dictionary.facts.clone(),
    };
    let mut body = Writer::default();
    body.bytes(&serde_json::to_vec(&description).expect("every key is a string"));
    let hashes = dictionary.fitted_texts.0.iter().flat_map(|hash| hash.to_le_bytes());
    body.bytes(&hashes.collect::<Vec<_>>());
    let projection = dictionary.projection.iter().flat_map(|number| number.to_le_bytes());
    body.bytes(&projection.collect::<Vec<_>>());
    let ids = encode_ngrams(dictionary, &mut body);
    encode_entries(dictionary, &ids, &mut body);
    body.0
}

/// Writes the entries' words and prefixes in an order that edits do not affect, and returns it.
fn encode_ngrams(dictionary: &Dictionary, body: &mut Writer) -> Vec<u32> {
    let lexicon = &dictionary.lexicon;
    let mut needed: Vec<bool> = dictionary.nodes.iter().map(|node| node.is_entry).collect();
    let mut words = Vec::new();
    let mut longer = vec![Vec::new(); MAX_ORDER + 1];
    // Parts have smaller ids than what they are part of.
    for id in (1..lexicon.len() as u32).rev() {
        match lexicon.parts(id) {
            _ if !needed[id as usize] => {}
            Parts::Word(word) => words.push((word, id)),
            &Parts::Longer { prefix, last } => {
                (needed[prefix as usize], needed[last as usize]) = (true, true);
                longer[lexicon.order(id)].push((prefix, last, id));
            }
        }
    }
    words.sort_unstable();
    let text: Vec<&str> = words.iter().map(|(word, _)| word.as_ref()).collect();
    body.bytes(text.join("\n").as_bytes());

    let mut ids: Vec<u32> = words.iter().map(|&(_, id)| id).collect();
    let mut positions = vec![0; lexicon.len()];
    (0..).zip(&ids).for_each(|(position, &id)| positions[id as usize] = position);
    let (mut prefixes, mut lasts, mut previous) = (Writer::default(), Writer::default(), (0, 0));
    for ngrams in &mut longer {
        for (prefix, last, _) in ngrams.iter_mut() {
            (*prefix, *last) = (positions[*prefix as usize], positions[*last as usize]);
        }
        ngrams.sort_unstable();
        for &(prefix, last, id) in ngrams.iter() {
            prefixes.number(u64::from(prefix - previous.0));
            lasts.number(u64::from(if prefix == previous.0 { last - previous.1 } else { last }));
            previous = (prefix, last);
            positions[id as usize] = ids.len() as u32;
            ids.push(id);
        }
    }
    body.bytes(&prefixes.0);
    body.bytes(&lasts.0);
    ids
}

fn encode_entries(dictionary: &Dictionary, ids: &[u32], body: &mut Writer) {
    let step = dictionary.weights.iter().fold(0, |step, &w| gcd(to_units(w).abs(), step)).max(1);
    let [mut counts, mut weights, mut sums] = std::array::from_fn(|_| Writer::default());
    for &id in ids {
        if !dictionary.nodes[id as usize].is_entry {
            counts.number(0);
            continue;
        }
        counts.number(u64::from(dictionary.counts[id as usize].saturating_add(1)));
        // The row's sum stands for its first weight: with two classes it is nearly always zero.
        let steps = dictionary.row(id).iter().map(|&weight| to_units(weight) / step);
        steps.clone().skip(1).for_each(|steps| weights.signed(steps));
        sums.signed(i64::from(steps.sum::<i64>() as i32));
    }
    body.number(step as u64);
    [counts, weights, sums].iter().for_each(|section| body.bytes(&section.0));
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

pub(super) fn decode(body: &[u8]) -> Result<Dictionary, String> {
    let mut body = Reader(body);
    let description = body.bytes()?;
    if description.len() > MAX_DESCRIPTION_BYTES {
        return Err("its description is too long".into());
    }
    let description: Description = serde_json::from_slice(description).map_err(text)?;
    let empty = Dictionary::empty(description.labels, description.intercept);
    let mut dictionary = empty.and_then(|empty| empty.with_head(description.head)).map_err(text)?;
    let classes = dictionary.labels.len();
    check_weights("the balance", &description.balance, classes).map_err(text)?;
    let coefficients = &description.temperature.0;
    check_weights("the temperature", coefficients, coefficients.len()).map_err(text)?;
    dictionary.lexicon.splitting = description.word_splitting;
    dictionary.balance = description.balance;
    dictionary.temperature = description.temperature;
    dictionary.facts = description.facts;
    let hashes = body.bytes()?.as_chunks().0.iter().take(MAX_HASHES);
    dictionary.fitted_texts = Sketch(hashes.map(|&hash| u32::from_le_bytes(hash)).collect());
    let projection = body.bytes()?.as_chunks().0.iter();
    dictionary.projection = projection.map(|&number| f32::from_le_bytes(number)).collect();
    decode_ngrams(&mut dictionary, &mut body)?;
    decode_entries(&mut dictionary, &mut body)?;
    dictionary.set_scopes(description.scopes).map_err(text)?;
    Ok(dictionary)
}

/// An n-gram's id is one more than its position in the file.
fn decode_ngrams(dictionary: &mut Dictionary, body: &mut Reader<'_>) -> Result<(), String> {
    let words = str::from_utf8(body.bytes()?).map_err(text)?.split_terminator('\n');
    let (mut prefixes, mut lasts) = (body.section()?, body.section()?);
    let word_count = words.clone().count();
    let longer_count = prefixes.0.iter().filter(|&&byte| byte < 0x80).count();
    if !fits(word_count + longer_count, dictionary.labels.len()) {
        return Err("it holds more n-grams than a dictionary may".into());
    }
    for (id, word) in (1..).zip(words) {
        if word.is_empty() || dictionary.add_word(word) != id {
            return Err("a word is empty or listed twice".into());
        }
    }
    let (mut prefix, mut last) = (1_u32, 1_u32);
    for id in word_count + 1..=word_count + longer_count {
        let step = prefixes.number()?;
        prefix = prefix.saturating_add(step);
        last = lasts.number()?.saturating_add(if step == 0 { last } else { 1 });
        let possible = (prefix as usize) < id
            && last as usize <= word_count
            && dictionary.lexicon.order(prefix) < MAX_ORDER;
        if !possible || dictionary.add_extension(prefix, last) as usize != id {
            return Err("an n-gram is impossible or listed twice".into());
        }
    }
    Ok(())
}

fn decode_entries(dictionary: &mut Dictionary, body: &mut Reader<'_>) -> Result<(), String> {
    let step = i64::from(body.number()?);
    let (mut counts, mut weights, mut sums) = (body.section()?, body.section()?, body.section()?);
    let mut row = vec![0.0; dictionary.labels.len()];
    for id in 1..dictionary.nodes.len() as u32 {
        let Some(count) = counts.number()?.checked_sub(1) else { continue };
        let mut first = sums.signed()?;
        for weight in &mut row[1..] {
            let steps = weights.signed()?;
            first -= steps;
            *weight = from_units(steps * step);
        }
        // The sum was written modulo 2^32.
        row[0] = from_units(i64::from(first as i32) * step);
        check_weights("an entry", &row, row.len()).map_err(text)?;
        dictionary.fill(id, &row, count);
    }
    Ok(())
}

fn text(error: impl ToString) -> String {
    error.to_string()
}
