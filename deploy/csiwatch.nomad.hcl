# Runs csiwatch on the cluster that it watches. It needs Nomad 1.6 or later. docs/deploying.md has the steps.

variable "binary" {
  description = "Where csiwatch is on the client. The exec driver's chroot must include it."
  default     = "/usr/local/bin/csiwatch"
}

variable "port" {
  default = 4680
}

variable "args" {
  description = "More flags, such as [\"--public-url\", \"https://csi.example.com\"]."
  type        = list(string)
  default     = []
}

job "csiwatch" {
  datacenters = ["*"]

  group "csiwatch" {
    # Never a CSI volume, which may be what is broken. It also keeps the job on the node that has its data.
    volume "data" {
      type   = "host"
      source = "csiwatch-data"
    }

    network {
      port "http" {
        static = var.port
      }
    }

    service {
      name     = "csiwatch"
      provider = "nomad"
      port     = "http"

      # It passes while Nomad cannot be read, which is when the dashboard must stay up.
      check {
        type     = "http"
        path     = "/healthz"
        interval = "5s"
        timeout  = "2s"
      }
    }

    task "csiwatch" {
      driver = "exec"

      config {
        command = var.binary
        args    = concat(["serve"], var.args)
      }

      identity {
        file = true
      }

      # The task's own socket to Nomad needs no certificates, even under mutual TLS.
      env {
        CSIWATCH_ADDRESS    = "unix://${NOMAD_SECRETS_DIR}/api.sock"
        CSIWATCH_TOKEN_FILE = "${NOMAD_SECRETS_DIR}/nomad_token"
        CSIWATCH_LISTEN     = "${NOMAD_ADDR_http}"
        CSIWATCH_DATA_DIR   = "/data"
      }

      volume_mount {
        volume      = "data"
        destination = "/data"
      }

      resources {
        cpu    = 500
        memory = 256
      }
    }
  }
}
