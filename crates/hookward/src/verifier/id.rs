//! Makes an event's id from its fields.

use std::borrow::Cow;

use sha2::{Digest, Sha256};

use crate::{
    Head, VerifyError,
    document::Document,
    provider::{Field, HeaderNames},
};

const MAX_ID_BYTES: usize = 1024;

pub(super) fn check(id: &[u8]) -> Result<&str, VerifyError> {
    str::from_utf8(id).ok().filter(|id| id.len() <= MAX_ID_BYTES).ok_or(VerifyError::MalformedId)
}

pub(super) fn read(
    names: &HeaderNames,
    head: &Head<'_>,
    body: &Document<'_>,
) -> Result<Option<String>, VerifyError> {
    let text = |field: &Field| -> Result<Cow<'_, str>, VerifyError> {
        Ok(match field.body_path() {
            Some(path) => body.id_at(path).unwrap_or_default().into(),
            None => check(field.in_head(head).unwrap_or_default())?.into(),
        })
    };
    let mut parts = Vec::with_capacity(names.id.len() + names.id_scope.len());
    for field in &names.id {
        match text(field)? {
            // Distinct events could share an empty id, and all but the first would be lost.
            part if part.is_empty() => return Ok(None),
            part => parts.push(part),
        }
    }
    for field in &names.id_scope {
        parts.push(match field.body_path() {
            Some(path) => body.id_scope_at(path).unwrap_or_default().into(),
            None => text(field)?,
        });
    }
    while parts.pop_if(|part| part.is_empty()).is_some() {}
    match &parts[..] {
        [] => Ok(None),
        [id] => check(id.as_bytes()).map(|id| Some(id.to_owned())),
        parts => Ok(Some(join(parts))),
    }
}

/// Joins with `:`, escaping it in the parts so that different lists give different ids.
fn join(parts: &[Cow<'_, str>]) -> String {
    let mut id = String::with_capacity(parts.iter().map(|part| part.len() + 1).sum());
    for part in parts {
        if part.contains(['%', ':']) {
            id.push_str(&part.replace('%', "%25").replace(':', "%3A"));
        } else {
            id.push_str(part);
        }
        id.push(':');
    }
    id.pop();
    if id.len() <= MAX_ID_BYTES { id } else { const_hex::encode(Sha256::digest(id)) }
}
