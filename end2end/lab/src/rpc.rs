//! A client of Nomad's RPC protocol. A request is one byte that names the protocol, and then a
//! header and a body in MessagePack.

use std::io::{BufReader, Read, Write};
use std::net::TcpStream;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::agent::LOOPBACK;
use crate::wait::wait_while_refused;

pub const NOMAD_RPC: u8 = 1;

/// How a server refuses a call during an election. On a busy machine, three servers can hold one at
/// any time.
const NO_LEADER: [&str; 3] = [
    "node is not the leader",
    "No cluster leader",
    "leadership lost",
];

/// A placeholder for the present time, in a field whose type is `time.Time` in Go.
pub const NOW: &str = "(now)";

fn pack(json: &Value) -> rmpv::Value {
    match json {
        Value::Null => rmpv::Value::Nil,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number.as_i64().unwrap_or_default().into(),
        Value::String(text) if text == NOW => go_time(jiff::Timestamp::now()).into(),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => rmpv::Value::Array(items.iter().map(pack).collect()),
        Value::Object(fields) => rmpv::Value::Map(
            fields
                .iter()
                .map(|(name, value)| (name.as_str().into(), pack(value)))
                .collect(),
        ),
    }
}

/// Go's binary form of a time: a version, the seconds since the year 1, the nanoseconds, and -1 for
/// UTC.
fn go_time(time: jiff::Timestamp) -> Vec<u8> {
    const UNIX_EPOCH: i64 = 62_135_596_800;
    [
        &[1][..],
        &(time.as_second() + UNIX_EPOCH).to_be_bytes(),
        &time.subsec_nanosecond().to_be_bytes(),
        &[0xff; 2],
    ]
    .concat()
}

/// Makes a call. If the cluster has no leader, this waits for one, as a real client does.
pub fn call(port: u16, method: &str, token: &str, arguments: Value) -> Result<()> {
    wait_while_refused("a leader", &NO_LEADER, || {
        send(port, method, token, arguments.clone())
    })
}

fn send(port: u16, method: &str, token: &str, mut arguments: Value) -> Result<()> {
    // Without this flag, the server takes the connection for the node's own, and crashes when it
    // calls back over it.
    arguments["Forwarded"] = json!(true);
    let mut connection = TcpStream::connect((LOOPBACK, port))?;
    connection.write_all(&request(method, token, arguments)?)?;
    let header = read_message(&mut BufReader::new(connection))?;
    let error = header_text(&header, "Error");
    ensure!(error.is_empty(), "{method}: {error}");
    Ok(())
}

pub fn request(method: &str, token: &str, mut arguments: Value) -> Result<Vec<u8>> {
    arguments["Region"] = json!("global");
    arguments["AuthToken"] = json!(token);
    let header = json!({"ServiceMethod": method, "Seq": 1});
    Ok([vec![NOMAD_RPC], message(&header, &arguments)?].concat())
}

pub fn message(header: &Value, body: &Value) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, &pack(header))?;
    rmpv::encode::write_value(&mut bytes, &pack(body))?;
    Ok(bytes)
}

/// Reads a header and a body, and returns the header.
pub fn read_message(bytes: &mut impl Read) -> Result<rmpv::Value> {
    let header = rmpv::decode::read_value(bytes)?;
    rmpv::decode::read_value(bytes)?;
    Ok(header)
}

pub fn header_text(header: &rmpv::Value, field: &str) -> String {
    String::from_utf8_lossy(header[field].as_slice().unwrap_or_default()).into_owned()
}
