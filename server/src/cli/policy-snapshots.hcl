# For the job that takes volume snapshots through a dashboard. Narrow "*" to the namespaces of its volumes.
# Nomad has no narrower right: csi-write-volume also lets a token delete these volumes, and any volume snapshot.
namespace "*" {
  capabilities = ["csi-list-volume", "csi-read-volume", "csi-write-volume"]
}

plugin {
  policy = "read"
}
