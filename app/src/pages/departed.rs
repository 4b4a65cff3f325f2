//! The list of the volumes that have left Nomad.

use domain::Tone;
use domain::view::Departed;
use domain::view::list::{Listing, Query, QueryError};

use crate::components::list::List;
use crate::page::Page;

pub fn list(volumes: &Listing<Departed>, query: &Query) -> Result<Page, QueryError> {
    let list = List {
        title: "Former volumes",
        path: "/saved/volumes",
        about: "The volumes that have left Nomad, each with its last spec and its timeline.",
        when_empty: (
            "No volume has left Nomad",
            "One that does can be found and restored here.",
        ),
        has_namespaces: true,
        states: Some(&[
            (Tone::Neutral, "whole"),
            (Tone::Warning, "deleted, incomplete or reused"),
        ]),
    };
    Ok(Page {
        section: "/volumes".into(),
        ..list.page(volumes, query, ())?
    })
}
