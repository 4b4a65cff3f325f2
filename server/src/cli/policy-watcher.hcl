# For the token that csiwatch watches with. Guards must see every namespace.
namespace "*" {
  capabilities = [
    "list-jobs", "read-job", "csi-list-volume", "csi-read-volume",
    "host-volume-read", # dynamic host volumes and sticky claims
  ]
}

node {
  policy = "read"
}

plugin {
  policy = "read"
}
