//! Reads a stored memory of which a part is damaged.

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::kept::Memory;

/// Without one of these, a writer may be missing. The loss of any other field only makes csiwatch doubt more.
const OF_WRITERS: [&str; 4] = ["volumes", "lost_writers", "stuck", "forgot_writers_at"];

impl Memory {
    /// For when there was a memory, and none of it can be read.
    pub fn forgotten(now: Timestamp) -> Self {
        Self {
            forgot_writers_at: Some(now),
            ..Self::default()
        }
    }

    /// Every field and entry that can still be read, and the names of the fields that lost something.
    pub fn salvage(stored: &str, now: Timestamp) -> (Self, Vec<String>) {
        let Ok(fields) = serde_json::from_str::<Map<String, Value>>(stored) else {
            return (Self::forgotten(now), vec!["all of it".into()]);
        };
        let (mut kept, mut damaged) = (Map::new(), Vec::new());
        for (name, mut value) in fields {
            let fits = |part: Value| serde_json::from_value::<Self>(json!({ &name: part })).is_ok();
            if !fits(value.clone()) {
                damaged.push(name.clone());
                match &mut value {
                    Value::Array(items) => items.retain(|item| fits(json!([item]))),
                    Value::Object(entries) => {
                        entries.retain(|key, entry| fits(json!({ key: entry })))
                    }
                    _ => {}
                }
            }
            if fits(value.clone()) {
                kept.insert(name, value);
            }
        }
        let mut memory: Self =
            serde_json::from_value(kept.into()).expect("each field was tried by itself");
        if damaged
            .iter()
            .any(|name| OF_WRITERS.contains(&name.as_str()))
        {
            memory.forgot_writers_at = Some(now);
        }
        (memory, damaged)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::testing::*;

    #[test]
    fn a_damaged_part_costs_only_itself_and_a_lost_writer_is_owned_up_to() {
        let mut scene = Scene::with_lost_writer();
        scene
            .writer("web", "n0")
            .seen(85)
            .crash("n0", 84)
            .release("a3")
            .collect("a2")
            .collect("a3")
            .seen(80);
        let outline = |change: fn(&mut Value)| {
            let (mut stored, mut scene) = (json!(scene.memory), scene.clone());
            change(&mut stored);
            let damaged;
            (scene.memory, damaged) = Memory::salvage(&stored.to_string(), ago(5));
            let stop = head(&scene.planned(&Intent::ForceDeregisterVolume(volume("web"))));
            format!(
                "{} / {} / {} / {stop}",
                damaged.join(", "),
                scene.writers("db"),
                scene.writers("web")
            )
        };
        let asks =
            "a2 in doubt / a3 in doubt / allowed, asks holder-has-stopped, warns secrets-lost";
        assert_eq!(outline(|_| ()), format!(" / {asks}"));
        assert_eq!(
            outline(|it| it["mutes"] = json!(7)),
            format!("mutes / {asks}")
        );
        assert_eq!(
            outline(|it| it["first_seen"]["x"] = json!("noon")),
            format!("first_seen / {asks}")
        );
        assert_eq!(
            outline(|it| it["lost_writers"][1]["writer"] = json!(7)),
            "lost_writers / a2 in doubt /  / writers-forgotten"
        );
        assert_eq!(
            outline(|it| it["lost_writers"] = json!({})),
            "lost_writers /  /  / writers-forgotten"
        );
        assert_eq!(
            outline(|it| *it = json!("cut sho")),
            "all of it /  /  / writers-forgotten"
        );
    }

    #[test]
    fn a_memory_that_turns_up_after_all_has_forgotten_nothing() {
        let stored = Scene::with_lost_writer().memory;
        assert_eq!(
            Memory::forgotten(ago(5))
                .with_earlier(&stored)
                .forgot_writers_at,
            None
        );
        assert_eq!(
            Memory::forgotten(ago(5))
                .with_earlier(&Memory::default())
                .forgot_writers_at,
            Some(ago(5))
        );
    }
}
