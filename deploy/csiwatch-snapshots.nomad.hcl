# Takes volume snapshots on a schedule, through a running dashboard. It needs Nomad 1.6 or later.
# docs/volume-snapshots.md has the steps.

variable "server" {
  description = "The dashboard's URL. The dashboard remembers which snapshots this job took, so a run needs no data of its own."
  type        = string
}

variable "volumes" {
  description = "The IDs of the volumes. * stands for any text."
  type        = string
}

variable "namespace" {
  description = "Their namespace. * stands for any text."
  default     = "default"
}

variable "keep" {
  description = "How many of this job's snapshots to keep of each disk."
  default     = 7
}

variable "cron" {
  description = "When to run, in UTC."
  default     = "0 2 * * *"
}

variable "every" {
  description = "The longest time between two runs. csiwatch raises snapshot-overdue when it has passed without a snapshot."
  default     = "24h"
}

variable "binary" {
  description = "Where csiwatch is on the client. The exec driver's chroot must include it."
  default     = "/usr/local/bin/csiwatch"
}

job "csiwatch-snapshots" {
  datacenters = ["*"]
  type        = "batch"

  periodic {
    cron             = var.cron
    prohibit_overlap = true
  }

  group "snapshots" {
    # A second try would snapshot the volumes that worked once more, and push out their older snapshots.
    restart {
      attempts = 0
      mode     = "fail"
    }

    reschedule {
      attempts  = 0
      unlimited = false
    }

    task "snapshots" {
      driver = "exec"

      config {
        command = var.binary
        args = [
          "fix", "snapshot-volume", "--matching",
          "--namespace=${var.namespace}",
          "--confirm=${var.volumes}",
          "--keep=${var.keep}",
          "--every=${var.every}",
          "--name=csiwatch-snapshots",
          "--", var.volumes,
        ]
      }

      identity {
        file = true
      }

      env {
        CSIWATCH_SERVER     = var.server
        CSIWATCH_TOKEN_FILE = "${NOMAD_SECRETS_DIR}/nomad_token"
      }

      resources {
        cpu    = 100
        memory = 64
      }
    }
  }
}
