//! Lets a server call a synthetic node, as it must to create or delete a dynamic host volume.
//!
//! A server calls a client over the client's own connection, which carries many streams in the
//! frames of the yamux protocol. A synthetic node has such a connection only for one call.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::agent::LOOPBACK;
use crate::{rpc, text};

const MULTIPLEXED: u8 = 6;
/// The type of frame that carries bytes. The others steer the flow, which so few bytes do not need.
const DATA: u8 = 0;
const OPENS_STREAM: u8 = 1;
const ACCEPTS_STREAM: u8 = 2;
/// The node opens only this stream. The server's streams have even numbers.
const OWN_STREAM: u32 = 1;

pub struct Callback {
    connection: TcpStream,
    /// By stream, the bytes of a message that is not complete yet.
    received: HashMap<u32, Vec<u8>>,
}

impl Callback {
    /// Connects as the node with that record. The server takes a connection for a node's own when
    /// the node asks for its allocations over it.
    pub fn connect(port: u16, node: &Value) -> Result<Self> {
        let mut callback = Self {
            connection: TcpStream::connect((LOOPBACK, port))?,
            received: HashMap::new(),
        };
        callback.connection.set_nodelay(true)?;
        callback.connection.write_all(&[MULTIPLEXED])?;
        let arguments = json!({"NodeID": node["ID"], "SecretID": node["SecretID"]});
        let request = rpc::request("Node.GetClientAllocs", text(&node["SecretID"]), arguments)?;
        callback.send(OWN_STREAM, OPENS_STREAM, &request)?;
        loop {
            let (stream, header) = callback.receive()?;
            if stream == OWN_STREAM {
                let error = rpc::header_text(&header, "Error");
                ensure!(error.is_empty(), "the node could not connect: {error}");
                return Ok(callback);
            }
        }
    }

    /// Runs `work`, and meanwhile answers each call of that method with `reply`.
    pub fn answer_during<T>(
        mut self,
        method: &str,
        reply: &Value,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let connection = self.connection.try_clone()?;
        std::thread::scope(|threads| {
            threads.spawn(|| while self.answer_next(method, reply).is_ok() {});
            let outcome = work();
            connection.shutdown(Shutdown::Both)?;
            outcome
        })
    }

    fn answer_next(&mut self, method: &str, reply: &Value) -> Result<()> {
        let (stream, call) = self.receive()?;
        let called = rpc::header_text(&call, "ServiceMethod");
        // To any other call, the node stays as unreachable as it is at other times.
        let error = if called == method {
            ""
        } else {
            "No path to node"
        };
        let header = json!({"ServiceMethod": called, "Seq": call["Seq"].as_i64(), "Error": error});
        self.send(stream, ACCEPTS_STREAM, &rpc::message(&header, reply)?)
    }

    /// A frame is a version, a type, two bytes of flags, a stream, a length, and that many bytes.
    fn send(&mut self, stream: u32, flag: u8, bytes: &[u8]) -> Result<()> {
        let length = u32::try_from(bytes.len())?;
        let frame = [
            &[0, DATA, 0, flag][..],
            &stream.to_be_bytes(),
            &length.to_be_bytes(),
            bytes,
        ];
        Ok(self.connection.write_all(&frame.concat())?)
    }

    /// Reads until a stream has a whole message, and returns that stream and the message's header.
    fn receive(&mut self) -> Result<(u32, rmpv::Value)> {
        loop {
            let [_version, kind, ..] = self.read_word()?;
            let stream = u32::from_be_bytes(self.read_word()?);
            let length = u32::from_be_bytes(self.read_word()?);
            if kind != DATA {
                continue;
            }
            let received = self.received.entry(stream).or_default();
            (&self.connection)
                .take(length.into())
                .read_to_end(received)?;
            // A call begins with the byte that names the protocol, and a reply does not.
            let mut message = received.strip_prefix(&[rpc::NOMAD_RPC]).unwrap_or(received);
            if let Ok(header) = rpc::read_message(&mut message) {
                self.received.remove(&stream);
                return Ok((stream, header));
            }
        }
    }

    fn read_word(&mut self) -> Result<[u8; 4]> {
        let mut word = [0; 4];
        self.connection.read_exact(&mut word)?;
        Ok(word)
    }
}
