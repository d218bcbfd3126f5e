use std::{collections::HashMap, fmt};

/// Request headers, in whatever type your framework keeps them.
pub trait Headers {
    /// Every header line, as name and value. Names may be in any letter case.
    fn lines(&self) -> impl Iterator<Item = (&str, &[u8])>;
}

impl Headers for http::HeaderMap {
    fn lines(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.iter().map(as_line)
    }
}

impl<K: AsRef<str>, V: AsRef<[u8]>, S> Headers for HashMap<K, V, S> {
    fn lines(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.iter().map(as_line)
    }
}

impl<K: AsRef<str>, V: AsRef<[u8]>> Headers for [(K, V)] {
    fn lines(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.iter().map(|(name, value)| as_line((name, value)))
    }
}

impl<K: AsRef<str>, V: AsRef<[u8]>, const N: usize> Headers for [(K, V); N] {
    fn lines(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.as_slice().lines()
    }
}

impl<K: AsRef<str>, V: AsRef<[u8]>> Headers for Vec<(K, V)> {
    fn lines(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.as_slice().lines()
    }
}

fn as_line<'a>((name, value): (&'a impl AsRef<str>, &'a impl AsRef<[u8]>)) -> (&'a str, &'a [u8]) {
    (name.as_ref(), value.as_ref())
}

/// The method, path, query and headers of a request that is not verified yet.
///
/// ```
/// let headers = [("X-Tenant", "north")];
/// let head = hookward::Head::new("/hooks", Some("v=2"), &headers);
/// assert_eq!((head.method(), head.header("x-tenant")), ("POST", Some("north")));
/// ```
pub struct Head<'a> {
    method: &'a str,
    path: &'a str,
    query: Option<&'a str>,
    lines: Vec<(&'a str, &'a [u8])>,
}

impl<'a> Head<'a> {
    /// Borrows a request's path, query (without the `?`) and headers. The method is `POST`.
    pub fn new(
        path: &'a str,
        query: Option<&'a str>,
        headers: &'a (impl Headers + ?Sized),
    ) -> Self {
        Self { method: "POST", path, query, lines: headers.lines().collect() }
    }

    /// Sets the method, which must be in upper case.
    #[must_use]
    pub fn with_method(self, method: &'a str) -> Self {
        Self { method, ..self }
    }

    /// The method.
    pub fn method(&self) -> &'a str {
        self.method
    }

    /// The path, still percent-encoded.
    pub fn path(&self) -> &'a str {
        self.path
    }

    /// The query, without the `?`.
    pub fn query(&self) -> Option<&'a str> {
        self.query
    }

    /// The first header of this name, if it is text.
    pub fn header(&self, name: &str) -> Option<&'a str> {
        str::from_utf8(self.values(name).next()?).ok()
    }

    /// Every header line, as name and value.
    pub fn lines(&self) -> impl Iterator<Item = (&'a str, &'a [u8])> {
        self.lines.iter().copied()
    }

    pub(crate) fn values(&self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        self.lines().filter(|(line, _)| line.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }
}

/// The text after `prefix` in each entry of a list header. Entries may be separated by spaces,
/// commas or semicolons, or be on separate lines.
pub(crate) fn entries<'a>(
    mut lines: impl Iterator<Item = &'a [u8]>,
    prefix: &str,
) -> impl Iterator<Item = &'a [u8]> {
    let mut rest = &[][..];
    // `split` would not work: the prefix `v1,` itself contains a separator.
    std::iter::from_fn(move || {
        loop {
            rest = if rest.is_empty() { lines.next()? } else { rest }.trim_ascii_start();
            let wanted = rest.strip_prefix(prefix.as_bytes());
            let start = wanted.unwrap_or(rest);
            let (entry, after) =
                start.split_at(memchr::memchr3(b' ', b',', b';', start).unwrap_or(start.len()));
            rest = after.get(1..).unwrap_or_default();
            if wanted.is_some() && !entry.is_empty() {
                return Some(entry.trim_ascii_end());
            }
        }
    })
}

impl fmt::Debug for Head<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Head").field("path", &self.path).finish_non_exhaustive()
    }
}
