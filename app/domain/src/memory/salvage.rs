//! Reads a stored memory of which a part is damaged.

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::whole::Memory;

/// If one of these fields is damaged, a writer may be missing. With any other field lost, csiwatch
/// knows as much as on its first start.
const WRITER_FIELDS: [&str; 4] = ["volumes", "lost_writers", "stuck", "forgot_writers_at"];

/// Returns every field and entry that can still be read, and the names of the fields that lost
/// something.
pub fn salvage_memory(stored: &str, now: Timestamp) -> (Memory, Vec<String>) {
    let Ok(fields) = serde_json::from_str::<Map<String, Value>>(stored) else {
        return (Memory::forgotten(now), vec!["all of it".into()]);
    };
    let mut kept = Map::new();
    let mut damaged = Vec::new();
    for (name, mut value) in fields {
        if !is_readable(&name, &value) {
            damaged.push(name.clone());
            match &mut value {
                Value::Array(items) => items.retain(|item| is_readable(&name, &json!([item]))),
                Value::Object(entries) => {
                    entries.retain(|key, entry| is_readable(&name, &json!({ key: entry })))
                }
                _ => {}
            }
        }
        if is_readable(&name, &value) {
            kept.insert(name, value);
        }
    }
    let mut memory: Memory =
        serde_json::from_value(kept.into()).expect("each field was tried by itself");
    if damaged
        .iter()
        .any(|name| WRITER_FIELDS.contains(&name.as_str()))
    {
        memory.forgot_writers_at = Some(now);
    }
    (memory, damaged)
}

/// Whether a memory that has only this field can be read.
fn is_readable(field: &str, value: &Value) -> bool {
    serde_json::from_value::<Memory>(json!({ field: value })).is_ok()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::testing::*;

    #[test]
    fn a_damaged_part_costs_only_itself_and_the_loss_of_a_writer_is_reported() {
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
            (scene.memory, damaged) = salvage_memory(&stored.to_string(), ago(5));
            let stop =
                head(&scene.planned(&Intent::new(Action::ForceDeregisterVolume, volume("web"))));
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
                .merge_stored(&stored)
                .forgot_writers_at,
            None
        );
        assert_eq!(
            Memory::forgotten(ago(5))
                .merge_stored(&Memory::default())
                .forgot_writers_at,
            Some(ago(5))
        );
    }
}
