//! The class and settings that transformers' `AutoTokenizer` takes from a checkpoint's files.

use std::collections::BTreeMap;

use serde_json::Value;
use tokenizers::{AddedToken, Result, Tokenizer};

use super::class::Class;
use crate::checkpoint::{Checkpoint, JsonSettings, families};
use crate::error::Error;

pub(super) const SETTINGS: &str = "tokenizer_config.json";
pub(super) const SPECIAL_TOKENS: &str = "special_tokens_map.json";
/// In the order in which they get ids if the vocabulary lacks them.
pub(super) const ROLES: [&str; 7] =
    ["bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"];
/// Each of these changes the ids in a way that is not built.
const REFUSED: [&str; 10] = [
    "auto_map",
    "fast_tokenizer_files",
    "fix_mistral_regex",
    "gguf_file",
    "init_inputs",
    "merges",
    "post_processor",
    "sanitize_control_tokens",
    "tokenizer_truncation",
    "vocab",
];
const LISTED: &str = "added_tokens_decoder";
const EXTRA: &str = "extra_special_tokens";
const ADDITIONAL: &str = "additional_special_tokens";

pub(super) struct Recipe {
    pub(super) class: Class,
    /// Of a family that we do not build, with a class that we do not know.
    pub(super) is_foreign: bool,
    pub(super) settings: JsonSettings,
    /// `added_tokens.json`.
    appended: BTreeMap<u32, String>,
    /// What only `special_tokens_map.json` says.
    pub(super) renamed: Vec<String>,
}

impl Recipe {
    pub(super) fn read(checkpoint: &Checkpoint) -> std::result::Result<Self, Error> {
        let read = |name| JsonSettings::read(&checkpoint.folder.join(name));
        let mut settings = read(SETTINGS)?;
        let class = class(checkpoint, &settings).map_err(|reason| checkpoint.refuse(reason))?;
        if !settings.is_set(EXTRA)
            && let Some(tokens) = settings.0.remove(ADDITIONAL)
        {
            settings.0.insert(EXTRA.to_owned(), tokens);
        }
        let mut recipe = Self {
            class: class.unwrap_or(Class::Stored),
            is_foreign: class.is_none(),
            settings,
            appended: BTreeMap::new(),
            renamed: Vec::new(),
        };
        // The list came in place of two older files.
        if !recipe.settings.0.contains_key(LISTED) {
            let ids = read("added_tokens.json")?.0.into_iter();
            recipe.appended =
                ids.filter_map(|(token, id)| Some((id.as_u64()? as u32, token))).collect();
            read(SPECIAL_TOKENS)?
                .0
                .into_iter()
                .for_each(|(key, value)| recipe.overrule(key, value));
        }
        match REFUSED.into_iter().find(|key| recipe.settings.is_set(key)) {
            Some(key) => Err(checkpoint.refuse(format!(
                "its {SETTINGS} sets {key}, which changes the tokens in a way that is not built"
            ))),
            None => Ok(recipe),
        }
    }

    fn overrule(&mut self, key: String, mut value: Value) {
        let is_usual = ROLES.contains(&key.as_str()) && self.token(&key) == content(&value);
        if !is_usual && self.class != Class::Stored && ROLES.contains(&key.as_str()) {
            self.renamed.push(format!("{key} {value}"));
        }
        if let (EXTRA, Some(Value::Array(earlier)), Value::Array(more)) =
            (key.as_str(), self.settings.value(EXTRA), &mut value)
        {
            more.splice(..0, earlier.iter().cloned());
        }
        self.settings.0.insert(key, value);
    }

    /// The token with one of the [`ROLES`].
    pub(super) fn token(&self, role: &str) -> Option<&str> {
        let usual = || ROLES.iter().zip(self.class.usual_tokens()).find(|(name, _)| **name == role);
        match self.settings.0.get(role) {
            Some(stated) => content(stated),
            None => usual().map(|(_, token)| token).filter(|token| !token.is_empty()),
        }
    }

    /// Registers the tokens that are never split, in the order that gives them their ids.
    /// `controls` are those of a SentencePiece model.
    pub(super) fn add_tokens(
        &self,
        tokenizer: &mut Tokenizer,
        stored: &Value,
        controls: Option<Vec<String>>,
    ) -> Result<()> {
        let mut tokens = self.listed_tokens(stored)?;
        let known = tokenizer.get_added_tokens_decoder();
        let is_new = |token: &AddedToken| {
            !tokens.iter().chain(known.values()).any(|other| other.content == token.content)
        };
        let named = self.named_tokens();
        let special = named.iter().cloned().chain(self.extra_tokens(controls));
        let special: Vec<AddedToken> = special.filter(is_new).collect();
        tokens.extend(special);
        for token in &mut tokens {
            token.special |= named.iter().any(|named| named.content == token.content);
        }
        tokenizer.add_tokens(tokens).map(drop)
    }

    fn listed_tokens(&self, stored: &Value) -> Result<Vec<AddedToken>> {
        let mut tokens = BTreeMap::new();
        if self.settings.0.contains_key(LISTED) {
            let listed: BTreeMap<u32, Value> = self.settings.or(LISTED, BTreeMap::new())?;
            return Ok(listed.values().filter_map(|token| added_token(token, false)).collect());
        }
        let extra = self.settings.value(EXTRA).and_then(Value::as_array).into_iter().flatten();
        let stated = ROLES.iter().filter_map(|role| self.settings.value(role)).chain(extra);
        let stated: Vec<&str> = stated.filter_map(content).collect();
        for (&id, token) in &self.appended {
            tokens.insert(id.into(), AddedToken::from(token, stated.contains(&token.as_str())));
        }
        let stored = stored["added_tokens"].as_array().into_iter().flatten();
        tokens.extend(stored.filter_map(|it| Some((it["id"].as_u64()?, added_token(it, false)?))));
        Ok(tokens.into_values().collect())
    }

    /// Those with one of the [`ROLES`], then any that the model's makers gave a role.
    fn named_tokens(&self) -> Vec<AddedToken> {
        let with_role = ROLES.iter().filter_map(|&role| match self.settings.value(role) {
            Some(stated @ Value::Object(_)) => added_token(stated, true),
            _ => {
                let eats_space =
                    role == "mask_token" && matches!(self.class, Class::Mpnet | Class::Camembert);
                Some(AddedToken::from(self.token(role)?, true).lstrip(eats_space))
            }
        });
        let is_role = |key: &str| key.ends_with("_token") && !ROLES.contains(&key);
        let own = self.settings.0.iter().filter(|(key, _)| is_role(key));
        let own =
            own.chain(self.settings.value(EXTRA).and_then(Value::as_object).into_iter().flatten());
        with_role.chain(own.filter_map(|(_, token)| added_token(token, true))).collect()
    }

    fn extra_tokens(&self, controls: Option<Vec<String>>) -> Vec<AddedToken> {
        let unused = ["<s>NOTUSED", "</s>NOTUSED", "<unk>NOTUSED"];
        let tokens = match (self.settings.0.get(EXTRA), controls, self.settings.value(ADDITIONAL)) {
            (Some(extra), ..) if !extra.is_object() => extra.clone(),
            (_, Some(controls), _) => controls.into(),
            (.., Some(additional)) => additional.clone(),
            _ if self.class == Class::Camembert => unused[..].into(),
            _ => Value::Null,
        };
        tokens.as_array().into_iter().flatten().filter_map(|it| added_token(it, true)).collect()
    }
}

/// `None` for a family that we do not build, whose own class we do not know either.
fn class(
    checkpoint: &Checkpoint,
    settings: &JsonSettings,
) -> std::result::Result<Option<Class>, String> {
    let (config, key) = (&checkpoint.config, "tokenizer_class");
    let stated = settings.get::<String>(key)?.or(config.settings.get(key)?);
    let usual = Class::of_model(&config.model_type);
    let Some(name) = stated.filter(|_| usual != Some(Class::Stored)) else { return Ok(usual) };
    let family = config.model_type.replace(['-', '_'], "") + "tokenizer";
    let is_foreign =
        !families::is_built(&config.model_type) && name.to_lowercase().starts_with(&family);
    match Class::named(&name) {
        None if !is_foreign => Err(format!(
            "its {key} is {name}, which is not built; if it has a tokenizer.json that gives the \
             same tokens, set {key} to PreTrainedTokenizerFast in {SETTINGS}"
        )),
        class => Ok(class),
    }
}

fn content(token: &Value) -> Option<&str> {
    token.as_str().or(token["content"].as_str())
}

/// From a string, or from an object with any of its flags.
fn added_token(token: &Value, is_special: bool) -> Option<AddedToken> {
    let flag = |key: &str| token[key].as_bool();
    let special = is_special || flag("special").unwrap_or(false);
    Some(AddedToken {
        content: content(token)?.to_owned(),
        single_word: flag("single_word").unwrap_or(false),
        lstrip: flag("lstrip").unwrap_or(false),
        rstrip: flag("rstrip").unwrap_or(false),
        normalized: flag("normalized").unwrap_or(!special),
        special,
    })
}
