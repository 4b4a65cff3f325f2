//! Plain text that knows which of its words name objects, so that a page can link them.

use std::fmt;

use serde::{Deserialize, Serialize, Serializer};
use utoipa::ToSchema;

use crate::names::{Name, Ref};

/// Like `format!` with `{}` only. A [`Ref`] argument becomes a link.
macro_rules! say {
    ($template:expr $(, $part:expr)* $(,)?) => {
        $crate::text::Sentence::fill($template, [$($crate::text::Sentence::from($part)),*])
    };
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Sentence {
    text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    links: Vec<Link>,
    /// Namespaces that it names in plain words.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    namespaces: Vec<String>,
}

/// `start` and `end` are byte offsets into the text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
struct Link {
    start: usize,
    end: usize,
    #[serde(flatten)]
    to: Ref,
}

impl Sentence {
    /// Puts a part in place of each `{}`. Call it through `say!`.
    pub(crate) fn fill<const N: usize>(template: &str, parts: [Self; N]) -> Self {
        debug_assert_eq!(template.matches("{}").count(), N, "{template}");
        // A report holds tens of thousands of sentences, so each is allocated once, at its size.
        let text_length: usize = parts.iter().map(|it| it.text.len()).sum();
        let link_count = parts.iter().map(|it| it.links.len()).sum();
        let mut sentence = Self {
            text: String::with_capacity(template.len() + text_length),
            links: Vec::with_capacity(link_count),
            namespaces: Vec::new(),
        };
        let mut parts = parts.into_iter();
        for words in template.split("{}") {
            sentence.text += words;
            if let Some(part) = parts.next() {
                sentence = sentence.then(part);
            }
        }
        sentence
    }

    /// Appends more text, with its links.
    pub fn then(mut self, more: impl Into<Self>) -> Self {
        let more = more.into();
        let shift = self.text.len();
        self.text += &more.text;
        self.namespaces.extend(more.namespaces);
        self.links.extend(more.links.into_iter().map(|link| Link {
            start: link.start.saturating_add(shift),
            end: link.end.saturating_add(shift),
            ..link
        }));
        self
    }

    /// "a", "a and b", "a, b and c", and past four items "a, b, c and 2 more".
    pub fn list(items: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        const MOST_SHOWN: usize = 4;
        let mut rest = items.into_iter().fuse();
        let mut items: Vec<Self> = rest.by_ref().take(MOST_SHOWN).map(Into::into).collect();
        let left_over = rest.count();
        if left_over > 0 {
            // The count takes the place of the last item, and so includes that item.
            items[MOST_SHOWN - 1] = format!("{} more", left_over + 1).into();
        }
        Self::all(items)
    }

    /// Like [`Self::list`], but never cut short. A person who vouches for objects must see them
    /// all.
    pub fn all(items: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        let mut items = items.into_iter().peekable();
        let Some(first) = items.next() else {
            return Self::default();
        };
        let mut list: Self = first.into();
        while let Some(item) = items.next() {
            let is_last = items.peek().is_none();
            list = list.then(if is_last { " and " } else { ", " }).then(item);
        }
        list
    }

    /// Joins sentences into a paragraph.
    pub fn joined(sentences: impl IntoIterator<Item = Self>) -> Self {
        sentences
            .into_iter()
            .reduce(|so_far, more| so_far.then(" ").then(more))
            .unwrap_or_default()
    }

    /// Text that says more about an object than its name. It links to the object, so it is hidden
    /// from a viewer who may not read that object.
    pub(crate) fn detail_of(to: &Ref, text: &str) -> Self {
        Self {
            links: vec![Link {
                start: 0,
                end: text.len(),
                to: to.clone(),
            }],
            ..text.into()
        }
    }

    /// A namespace's name, marked so that it can be hidden from a viewer who may not read the
    /// namespace.
    pub(crate) fn namespace(name: &str) -> Self {
        Self {
            namespaces: vec![name.into()],
            ..name.into()
        }
    }

    pub(crate) fn namespaces(&self) -> &[String] {
        &self.namespaces
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn refs(&self) -> impl Iterator<Item = &Ref> {
        self.links.iter().map(|link| &link.to)
    }

    /// The text in order, each piece with the object that it names.
    pub fn pieces(&self) -> Vec<(&str, Option<&Ref>)> {
        let slice = |start, end| self.text.get(start..end).unwrap_or_default();
        let mut pieces = Vec::new();
        let mut done = 0;
        for link in &self.links {
            pieces.extend([
                (slice(done, link.start), None),
                (slice(link.start, link.end), Some(&link.to)),
            ]);
            done = link.end;
        }
        pieces.push((slice(done, self.text.len()), None));
        pieces.retain(|(text, _)| !text.is_empty());
        pieces
    }

    /// Splits the text at its line breaks. Each line keeps its own links.
    pub fn lines(&self) -> Vec<Self> {
        let mut lines = Vec::new();
        let mut all_links = self.links.iter().peekable();
        let mut line_start = 0;
        for text in self.text.split('\n') {
            let line_end = line_start + text.len();
            let mut links = Vec::new();
            while let Some(link) = all_links.next_if(|link| link.start < line_end) {
                links.push(Link {
                    start: link.start.saturating_sub(line_start),
                    end: link.end.saturating_sub(line_start),
                    to: link.to.clone(),
                });
            }
            lines.push(Self {
                text: text.into(),
                links,
                namespaces: self.namespaces.clone(),
            });
            line_start = line_end + 1;
        }
        lines
    }

    pub(crate) fn as_plain_text<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

impl fmt::Display for Sentence {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl From<String> for Sentence {
    fn from(text: String) -> Self {
        Self {
            text,
            ..Self::default()
        }
    }
}

impl From<&str> for Sentence {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<&String> for Sentence {
    fn from(text: &String) -> Self {
        text.clone().into()
    }
}

impl From<&Name> for Sentence {
    fn from(text: &Name) -> Self {
        text.as_str().into()
    }
}

impl From<usize> for Sentence {
    fn from(number: usize) -> Self {
        number.to_string().into()
    }
}

impl From<Ref> for Sentence {
    fn from(to: Ref) -> Self {
        let text = to.to_string();
        Self {
            links: vec![Link {
                start: 0,
                end: text.len(),
                to,
            }],
            text,
            ..Self::default()
        }
    }
}

impl From<&Ref> for Sentence {
    fn from(to: &Ref) -> Self {
        to.clone().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn braces_in_a_name_stay_text_and_links_keep_their_place() {
        let odd = Ref::plugin("é{}");
        let plain = Ref::plugin("b");
        let sentence = say!("{} needs {}.", &odd, Sentence::list([&plain, &plain]));
        assert_eq!(
            sentence.pieces(),
            [
                ("é{}", Some(&odd)),
                (" needs ", None),
                ("b", Some(&plain)),
                (" and ", None),
                ("b", Some(&plain)),
                (".", None)
            ]
        );
    }

    #[test]
    fn each_line_keeps_its_links() {
        let a = Ref::plugin("é");
        let b = Ref::plugin("b");
        let lines = say!("Lead\n{} and {}\nOn {}.", &a, &b, &a).lines();
        assert_eq!(
            lines,
            ["Lead".into(), say!("{} and {}", &a, &b), say!("On {}.", &a)]
        );
    }

    #[test]
    fn a_long_list_is_cut_short() {
        assert_eq!(Sentence::list(["a", "b", "c", "d"]).text(), "a, b, c and d");
        assert_eq!(
            Sentence::list(["a", "b", "c", "d", "e"]).text(),
            "a, b, c and 2 more"
        );
    }
}
