//! Why a request went to the LLM, and what would change that.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PassReason {
    OtherRoute,
    Unreadable,
    TooLarge,
    Stateful,
    ManyChoices,
    NotText,
    ServerTools,
    NoTask,
    OtherPrompt,
    OtherOptions,
    FreeText,
    CutOff,
    OneReply,
    TooManyTasks,
    CannotStore,
    SwitchedOff,
    FollowedUp,
    Learning,
    Unsure,
    Audit,
    KeyCheck,
    NoReplyYet,
    TokenLimit,
}

/// A reason, and the field of the reply that it is about.
#[derive(Clone, Debug, PartialEq)]
pub struct Passed {
    pub reason: PassReason,
    /// Only letters, digits, `_` and `-`.
    pub field: Option<String>,
}

impl PassReason {
    /// The spelling in headers, JSON and metric labels.
    pub fn name(self) -> &'static str {
        self.words().0
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::OtherRoute => {
                ("other_route", "Only chat completions, Responses and Messages are learned.")
            }
            Self::Unreadable => (
                "unreadable",
                "The body is not a JSON request with messages. Send one, without compression.",
            ),
            Self::TooLarge => (
                "too_large",
                "The request is over 1 MiB, its text is over limits.max_text_bytes, or too many are \
                 under way. Send less.",
            ),
            Self::Stateful => (
                "stateful",
                "It refers to what the provider has stored, or runs in the background. Send the \
                 whole prompt in each request.",
            ),
            Self::ManyChoices => ("many_choices", "It asks for several choices. Leave out n."),
            Self::NotText => {
                ("not_text", "It holds an image, a sound or a file. Only text is learned.")
            }
            Self::ServerTools => (
                "server_tools",
                "It offers a tool that the provider runs, such as a search. Leave that out.",
            ),
            Self::NoTask => (
                "no_task",
                "No task has this account, model, prompt, schema and options yet. One starts after \
                 32 or more requests that differ only in one span of text, once their replies \
                 repeat. Keep dates and ids out of the prompt.",
            ),
            Self::OtherPrompt => (
                "other_prompt",
                "It is not the model and prompt of fallback.llm with one text. Make them the same, \
                 or use emb-gam serve --llm, which learns any prompt.",
            ),
            Self::OtherOptions => (
                "other_options",
                "It has a schema, tool or option that fallback.llm.options lacks. Add it there, or \
                 use emb-gam serve --llm, which learns any request.",
            ),
            Self::FreeText => (
                "free_text",
                "The replies do not repeat, and no reply is ever made up. Ask for a label or for \
                 closed fields alone.",
            ),
            Self::CutOff => (
                "cut_off",
                "The replies end at their token limit, so none counts. Raise the limit.",
            ),
            Self::OneReply => (
                "one_reply",
                "Nearly every reply so far is the same. Learning starts when a second one has been \
                 given to two texts.",
            ),
            Self::TooManyTasks => (
                "too_many_tasks",
                "This is a task, but there is no room for it. Raise proxy.max_tasks, or remove a \
                 task from the YAML.",
            ),
            Self::CannotStore => (
                "cannot_store",
                "This is a task, but it could not be written beside the YAML. The log says why.",
            ),
            Self::SwitchedOff => {
                ("switched_off", "The task has enabled: false in the YAML. Remove that key.")
            }
            Self::FollowedUp => (
                "followed_up",
                "Later requests refer to this task's responses by their ids, which the provider \
                 must know. Send store: false where they will not.",
            ),
            Self::Learning => {
                ("learning", "The task has no certified tiers yet. It needs more texts.")
            }
            Self::Unsure => (
                "unsure",
                "No tier is sure enough of this text. More texts, or a larger max_disagreement, \
                 make that rarer.",
            ),
            Self::Audit => (
                "audit",
                "A tier was sure, and the request was drawn at random to check the tiers. These \
                 grow rarer as the task matures.",
            ),
            Self::KeyCheck => (
                "key_check",
                "The endpoint has not accepted this key for this task in the last five minutes. \
                 Once it does, cheap answers follow.",
            ),
            Self::NoReplyYet => (
                "no_reply_yet",
                "A tier was sure, but the LLM has not yet written that label alone for a client. \
                 Once it does, cheap answers follow.",
            ),
            Self::TokenLimit => (
                "token_limit",
                "The answer may not fit in the request's token limit. Raise the limit.",
            ),
        }
    }
}

impl Passed {
    /// In plain ASCII sentences.
    pub fn advice(&self) -> String {
        let advice = self.reason.words().1;
        match self.field.as_deref() {
            None => advice.to_owned(),
            Some(field) => format!("{advice} Leave out \"{field}\"."),
        }
    }
}

impl From<PassReason> for Passed {
    fn from(reason: PassReason) -> Self {
        Self { reason, field: None }
    }
}

impl fmt::Display for Passed {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.reason.name(), self.advice())
    }
}
