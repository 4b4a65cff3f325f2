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
    pub(crate) fn fill<const N: usize>(template: &str, parts: [Self; N]) -> Self {
        debug_assert_eq!(template.matches("{}").count(), N, "{template}");
        // A report holds tens of thousands, so each gets just the room that it needs.
        let mut whole = Self::default();
        whole
            .text
            .reserve_exact(template.len() + parts.iter().map(|it| it.text.len()).sum::<usize>());
        whole
            .links
            .reserve_exact(parts.iter().map(|it| it.links.len()).sum());
        let mut parts = parts.into_iter();
        template.split("{}").fold(whole, |mut so_far, words| {
            so_far.text += words;
            so_far.then(parts.next().unwrap_or_default())
        })
    }

    pub fn then(mut self, more: impl Into<Self>) -> Self {
        let (more, shift) = (more.into(), self.text.len());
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
        let mut rest = items.into_iter().fuse();
        let mut items: Vec<Self> = rest.by_ref().take(4).map(Into::into).collect();
        if let hidden @ 1.. = rest.count() {
            items[3] = format!("{} more", hidden + 1).into();
        }
        Self::all(items)
    }

    /// A list that is never cut short, for what someone must vouch for.
    pub fn all(items: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        let mut items: Vec<Self> = items.into_iter().map(Into::into).collect();
        if items.len() == 1 {
            return items.remove(0);
        }
        let last = items.len().saturating_sub(1);
        let joint = |index| {
            if index == 0 {
                ""
            } else if index == last {
                " and "
            } else {
                ", "
            }
        };
        items
            .into_iter()
            .enumerate()
            .fold(Self::default(), |so_far, (index, item)| {
                so_far.then(joint(index)).then(item)
            })
    }

    /// One after another, as a paragraph.
    pub fn joined(sentences: impl IntoIterator<Item = Self>) -> Self {
        sentences
            .into_iter()
            .reduce(|so_far, more| so_far.then(" ").then(more))
            .unwrap_or_default()
    }

    /// Words that tell more of an object than its name, and so are only for those who may read it.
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
        let (mut pieces, mut done) = (Vec::new(), 0);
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

    pub fn lines(&self) -> Vec<Self> {
        let (mut links, mut start) = (self.links.iter().peekable(), 0);
        let line = |text: &str| {
            let (shift, end) = (start, start + text.len());
            start = end + 1;
            let own = std::iter::from_fn(|| links.next_if(|link| link.start < end));
            let moved = |link: &Link| Link {
                start: link.start.saturating_sub(shift),
                end: link.end.saturating_sub(shift),
                to: link.to.clone(),
            };
            Self {
                text: text.into(),
                links: own.map(moved).collect(),
                namespaces: self.namespaces.clone(),
            }
        };
        self.text.split('\n').map(line).collect()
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
        let (odd, plain) = (Ref::plugin("é{}"), Ref::plugin("b"));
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
        let (a, b) = (Ref::plugin("é"), Ref::plugin("b"));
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
