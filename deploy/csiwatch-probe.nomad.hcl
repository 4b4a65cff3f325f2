# Runs csiwatch's probe on every Linux client that has raw_exec. docs/probe.md has the steps.

variable "to" {
  description = "The dashboard's URL."
  type        = string
}

variable "secret_file" {
  description = "For Nomad 1.6: a file on each client that holds the dashboard's CSIWATCH_PROBE_SECRET."
  default     = ""
}

variable "binary" {
  description = "Where csiwatch is on each client."
  default     = "/usr/local/bin/csiwatch"
}

variable "datacenters" {
  type    = list(string)
  default = ["*"]
}

job "csiwatch-probe" {
  type        = "system"
  datacenters = var.datacenters
  node_pool   = "all"

  constraint {
    attribute = "${attr.kernel.name}"
    value     = "linux"
  }

  group "probe" {
    restart {
      attempts = 5
      interval = "1m"
      delay    = "2s"
      mode     = "delay"
    }

    ephemeral_disk {
      size = 10
    }

    # It must share the host's mount table and see its processes, which no isolating driver allows.
    task "probe" {
      driver = "raw_exec"

      config {
        command = var.binary
        args = concat(
          ["probe", "--to", var.to],
          var.secret_file == "" ? ["--identity-file", "$${NOMAD_SECRETS_DIR}/nomad_probe.jwt"] : ["--probe-secret-file", var.secret_file],
        )
      }

      # It speaks for this allocation's node alone. The dashboard accepts it past its end while that node is lost.
      dynamic "identity" {
        for_each = var.secret_file == "" ? ["probe"] : []

        content {
          name = "probe"
          aud  = ["csiwatch-probe"]
          file = true
          ttl  = "1h"
        }
      }

      logs {
        max_files     = 2
        max_file_size = 1
      }

      resources {
        cpu    = 20
        memory = 64
      }
    }
  }
}
