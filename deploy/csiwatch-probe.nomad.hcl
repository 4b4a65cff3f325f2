# Runs csiwatch's probe on every Linux client that has raw_exec. docs/probe.md has the steps.

variable "to" {
  description = "The dashboard's URL."
  type        = string
}

variable "secret" {
  description = "The dashboard's CSIWATCH_PROBE_SECRET. Whoever may read this job can read it."
  default     = ""
}

variable "secret_file" {
  description = "In its place, a file on each client that holds it."
  default     = ""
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
        args    = concat(["probe", "--to", var.to], var.secret_file == "" ? [] : ["--probe-secret-file", var.secret_file])
      }

      env {
        CSIWATCH_PROBE_SECRET = var.secret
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
