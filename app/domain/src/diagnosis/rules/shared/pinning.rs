//! The change to a job's file that keeps it at its data.

use crate::diagnosis::remedy::Remedy;
use crate::facts::Group;
use crate::memory::DataCopy;
use crate::names::Ref;

/// One constraint cannot send each allocation of a larger group to a node of its own.
pub fn pin_to(job: &Ref, group: Option<&Group>, copy: &DataCopy) -> Remedy {
    if group.is_some_and(|group| group.count > 1) {
        let name = &copy.volume.name;
        let text = if name.ends_with(']') {
            say!(
                "Keep one host volume named {} in the cluster, the one on {}, and submit {} again.",
                name,
                &copy.node,
                job
            )
        } else {
            let text = "Give each allocation of {} a name of its own for its present folder, as in {}[0] and {}[1], each \
                        on one node. Then set per_alloc = true in its volume block.";
            say!(text, job, name, name)
        };
        return Remedy::nomad_on_file(text, "job run", job);
    }
    let text = say!(
        "Add a constraint to the group of {}, so that it runs only on {}.",
        job,
        &copy.node
    );
    let snippet = format!(
        "constraint {{\n  attribute = \"${{node.unique.id}}\"\n  value     = {:?}\n}}",
        copy.node.id.as_str()
    );
    Remedy::nomad_on_file(text, "job run", job).with_snippet(snippet)
}
