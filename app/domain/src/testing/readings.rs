//! Short ways to write what a probe finds: processes, containers and measurements.

use crate::facts::*;

pub fn process(pid: u32) -> Process {
    Process {
        pid,
        name: "postgres".into(),
        state: ProcessState::Running,
        container: None,
    }
}

pub fn container(id: &str) -> Container {
    Container {
        runtime: ContainerRuntime::Docker,
        id: id.into(),
    }
}

/// That many writes of 4 KiB a second, each of which takes `latency` seconds.
pub fn io(allocation: &str, volume: &str, writes: f32, latency: f32) -> IoReading {
    IoReading {
        allocation: Some(allocation.into()),
        volume: volume.into(),
        is_shared: false,
        rates: Rates {
            writes,
            write_bytes: 4_096.0 * writes,
            waited: writes * latency,
            ..Rates::default()
        },
        is_writing: Some(writes > 0.0),
    }
}

/// A volume of 100 MiB that is that many percent full.
pub fn reading(allocation: &str, volume: &str, percent: u64) -> Reading {
    let allocation = allocation.into();
    let device = format!("/dev/{volume}").into();
    Reading {
        allocation,
        device,
        volume: volume.into(),
        bytes_used: percent << 20,
        bytes_total: 100 << 20,
        ..Reading::default()
    }
}
