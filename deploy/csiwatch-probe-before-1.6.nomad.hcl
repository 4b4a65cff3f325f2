# The probe's job for Nomad before 1.6, which has neither node pools nor workload identities. docs/probe.md has the steps.

variable "to" {
  description = "The dashboard's URL."
  type        = string
}

variable "secret_file" {
  description = "A file on each client that holds the dashboard's CSIWATCH_PROBE_SECRET."
  type        = string
}

variable "binary" {
  description = "Where csiwatch is on each client."
  default     = "/usr/local/bin/csiwatch"
}

variable "datacenters" {
  description = "Before Nomad 1.5, name them."
  type        = list(string)
  default     = ["*"]
}

job "csiwatch-probe" {
  type        = "system"
  datacenters = var.datacenters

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
        args    = ["probe", "--to", var.to, "--probe-secret-file", var.secret_file]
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
