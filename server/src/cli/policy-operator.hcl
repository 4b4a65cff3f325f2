# For someone who may take every action. In the dashboard, "*" can be narrowed to their namespaces;
# `csiwatch fix` also checks its guards with this token, and needs it to read all of them.
namespace "*" {
  capabilities = [
    "list-jobs", "read-job", "csi-list-volume", "csi-read-volume",
    "submit-job",          # stop, purge and evaluate jobs; submit a detach's placeholder; accept a new copy
    "csi-register-plugin", # the placeholder declares a plugin
    "csi-write-volume",    # detach, deregister, restore, volume snapshots; mute, and vouch that a holder has stopped
    "alloc-lifecycle",     # replace an allocation; move a controller or stop a system job in a drain
    "host-volume-read",    # dynamic host volumes and sticky claims
    "host-volume-delete",  # release a sticky claim
  ]
}

node {
  policy = "write" # drain and enable
}

plugin {
  policy = "read"
}
