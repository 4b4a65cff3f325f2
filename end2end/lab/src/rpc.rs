//! Nomad's RPC protocol: one byte that names it, then a header and a body in MessagePack.

use std::io::{BufReader, Write};
use std::net::TcpStream;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::agent::LOOPBACK;

const NOMAD_RPC: u8 = 1;

pub fn call(port: u16, method: &str, token: &str, mut arguments: Value) -> Result<()> {
    arguments["Region"] = json!("global");
    arguments["AuthToken"] = json!(token);
    let mut request = vec![NOMAD_RPC];
    rmp_serde::encode::write(&mut request, &json!({"ServiceMethod": method, "Seq": 1}))?;
    rmp_serde::encode::write(&mut request, &arguments)?;
    let mut link = TcpStream::connect((LOOPBACK, port))?;
    link.write_all(&request)?;

    let mut replies = BufReader::new(link);
    let header = rmpv::decode::read_value(&mut replies)?;
    rmpv::decode::read_value(&mut replies)?;
    let error = String::from_utf8_lossy(header["Error"].as_slice().unwrap_or_default());
    ensure!(error.is_empty(), "{method}: {error}");
    Ok(())
}
