//! Recognises placeholder secrets, such as those in a README or an unfilled template.
//!
//! Text is a placeholder only if all of it is filler: stock words, counting digits or a repeated
//! character. One other word makes it a passphrase. The chance that a random secret is all filler
//! is negligible.

use std::sync::LazyLock;

/// The words that placeholders are made of, with vendors' names and the prefixes of their secrets.
const STOCK_WORDS: &str = "\
    a abc abcd abcdef account actual add an api app asdf auth bar baz change changed clerk cli \
    client configure console copy dashboard davi def default demo dev development discord do \
    doquill dummy empty endpoint enter env example fake false fill fixme foo for from generate \
    generated get github gitlab goes google here hmac hook in insecure insert is key later lemon \
    lin linear live local long me missing mock must my new nil no none not notification ntfset \
    null object of old only openai or own paddle pass password paste pdl placeholder please polar \
    portal prod production provider public pubsub put qwerty random real redacted replace \
    replaced required resend sample sandbox secret secure set settings shared shopify shpss sign \
    signature signing slack some squeezy staging string stripe strong super svix tbd temp test \
    testing the this to todo token top true twilio undefined unset use v value verification \
    verifier verify very web wh whs whsec with x your yours";

pub(crate) fn is_sample(text: &str, provider: &str) -> bool {
    is_variable(text)
        || is_one_character(text)
        || (is_filler(text, provider) && !has_symbol_run(text))
}

fn is_filler(text: &str, provider: &str) -> bool {
    let is_separator = |c| " _-.,…<>[]{}".contains(c);
    let mut parts = text.trim_matches(|c: char| c.is_ascii_punctuation()).split(is_separator);
    parts.all(|part| {
        let mut runs = part.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        (part.len() >= 3 && is_one_character(part))
            || runs.all(|run| is_counting(run) || is_stock_words(run, provider))
    })
}

/// Five symbols in a row, each different from the last, suggest a random key rather than
/// punctuation.
fn has_symbol_run(text: &str) -> bool {
    text.as_bytes().windows(5).any(|run| {
        run.iter().all(u8::is_ascii_punctuation) && run.windows(2).all(|pair| pair[0] != pair[1])
    })
}

/// A name that a shell or a template should have replaced, such as `${ACME_SIGNING_KEY}`.
fn is_variable(text: &str) -> bool {
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphabetic() || " _-.".contains(c));
    let is_bracketed =
        [("${", "}"), ("${{", "}}"), ("{{", "}}"), ("<", ">")].iter().any(|(open, close)| {
            text.strip_prefix(open).and_then(|rest| rest.strip_suffix(close)).is_some_and(is_name)
        });
    let name = text.trim_matches(['$', '%']);
    let is_secrets_name = name.ends_with("_SECRET")
        && name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
    is_bracketed || (is_secrets_name && (name != text || name.contains("WEBHOOK")))
}

fn is_one_character(text: &str) -> bool {
    let mut characters = text.chars();
    characters.next().is_some_and(|first| characters.all(|c| c == first))
}

/// Digits such as `000` or `1234567890123`.
fn is_counting(run: &[u8]) -> bool {
    let counts_by =
        |step| run.windows(2).all(|pair| pair[1] - b'0' == (pair[0] - b'0' + step) % 10);
    run.iter().all(u8::is_ascii_digit) && (counts_by(0) || counts_by(1))
}

/// Whether `run` is a concatenation of stock words and the provider's name.
fn is_stock_words(run: &[u8], provider: &str) -> bool {
    static WORDS: LazyLock<Vec<&str>> = LazyLock::new(|| STOCK_WORDS.split(' ').collect());
    // `ends_word[i]` says that `run[..i]` is such a concatenation.
    let mut ends_word = vec![false; run.len() + 1];
    ends_word[0] = true;
    for start in 0..run.len() {
        if !ends_word[start] {
            continue;
        }
        for word in WORDS.iter().chain([&provider]) {
            let end = start + word.len();
            if run.get(start..end).is_some_and(|text| text.eq_ignore_ascii_case(word.as_bytes())) {
                ends_word[end] = true;
            }
        }
    }
    ends_word[run.len()]
}
