//! What editors, shells and JSON parsers do to a body, and how to undo it.

use axum::body::Bytes;

use super::{
    Cause,
    layout::{self, Layout},
};

const BOM: &[u8] = "\u{feff}".as_bytes();

#[derive(Clone, Copy)]
enum Mistake {
    BomAdded,
    BomRemoved,
    LfToCrlf,
    CrlfToLf,
    Reserialised(Layout),
    NewlineAdded,
    NewlineRemoved,
}

/// Candidates for the body as it was signed, the simplest explanation first. Mistakes are combined,
/// because one save in an editor can change the BOM, the line endings and the final newline.
pub(super) fn originals(body: &Bytes) -> impl Iterator<Item = (Vec<Cause>, Bytes)> {
    use Mistake::*;
    let layouts = layout::all().map(|layout| Some(Reserialised(layout)));
    let middles = [None, Some(LfToCrlf), Some(CrlfToLf)].into_iter().chain(layouts);
    let starts = [None, Some(BomAdded), Some(BomRemoved)];
    let ends = [None, Some(NewlineAdded), Some(NewlineRemoved)];
    let unchanged = (Vec::new(), body.clone());
    middles
        .flat_map(move |middle| starts.map(|start| (start, middle)))
        .filter_map(move |(start, middle)| undo(&undo(&unchanged, start)?, middle))
        .flat_map(move |guess| ends.map(|end| undo(&guess, end)))
        .flatten()
        .filter(|(causes, _)| !causes.is_empty())
}

fn undo(
    (causes, body): &(Vec<Cause>, Bytes),
    mistake: Option<Mistake>,
) -> Option<(Vec<Cause>, Bytes)> {
    let original = mistake.map_or(Some(body.clone()), |mistake| mistake.undo(body))?;
    Some((causes.iter().cloned().chain(mistake.map(Mistake::cause)).collect(), original))
}

impl Mistake {
    /// Returns `None` if this mistake cannot have produced `body`.
    fn undo(self, body: &Bytes) -> Option<Bytes> {
        let text = || str::from_utf8(body).ok();
        let original: Bytes = match self {
            Self::BomAdded => body.slice_ref(body.strip_prefix(BOM)?),
            Self::BomRemoved => [BOM, body].concat().into(),
            Self::LfToCrlf => text()?.replace("\r\n", "\n").into(),
            Self::CrlfToLf => text()?.replace("\r\n", "\n").replace('\n', "\r\n").into(),
            Self::Reserialised(layout) => layout.apply(text()?)?.into(),
            Self::NewlineAdded => {
                body.slice_ref(body.strip_suffix(b"\r\n").or(body.strip_suffix(b"\n"))?)
            }
            Self::NewlineRemoved => [body, &b"\n"[..]].concat().into(),
        };
        (original != body).then_some(original)
    }

    fn cause(self) -> Cause {
        let (code, message) = match self {
            Self::BomAdded => ("bom", "a byte order mark (BOM) was added to the body"),
            Self::BomRemoved => ("bom", "the body's byte order mark (BOM) was removed"),
            Self::LfToCrlf => {
                ("line-endings", "the body's line endings were changed from LF to CRLF")
            }
            Self::CrlfToLf => {
                ("line-endings", "the body's line endings were changed from CRLF to LF")
            }
            Self::NewlineAdded => ("newline-added", "a newline was added to the end of the body"),
            Self::NewlineRemoved => {
                ("newline-removed", "a newline was removed from the end of the body")
            }
            Self::Reserialised(layout) => {
                let message = format!(
                    "the JSON was re-serialised: it was signed {}; keep the raw bytes",
                    layout.describe()
                );
                return Cause::new("json-reserialised", message);
            }
        };
        Cause::new(code, message)
    }
}
