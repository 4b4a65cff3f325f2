//! Writes the rows of a list as a CSV file.

use axum::http::header;
use axum::response::{IntoResponse, Response};
use domain::alerts::Incident;
use domain::diagnosis::Finding;
use domain::plans::Run;
use domain::state::{
    AllocationReport, HostVolumeReport, JobReport, NodeReport, PluginReport, VolumeReport,
};
use domain::view::namespaces::NamespaceSummary;
use domain::view::{Departed, Doubt, Entry, UnregisteredDisk};
use serde::Serialize;
use serde_json::Value;

use super::json;

/// A kind of row that can be downloaded. A column is a field of the row's JSON, so a file can hold
/// nothing that the API would not give.
pub trait CsvRow: Serialize {
    const FILE_NAME: &str;
    /// Separated by spaces. A dot leads into a field that is an object.
    const COLUMNS: &str;
}

macro_rules! csv_rows {
    ($($row:ty, $file_name:literal: $columns:literal;)+) => {
        $(impl CsvRow for $row {
            const FILE_NAME: &str = $file_name;
            const COLUMNS: &str = $columns;
        })+
    };
}

csv_rows! {
    PluginReport, "plugins": "id health mode provider version controllers.healthy controllers.expected \
        nodes.healthy nodes.expected volumes claims jobs";
    VolumeReport, "volumes": "namespace id volume_name plugin health external_id access_mode capacity_bytes \
        provider.capacity_bytes usage.bytes_used usage.bytes_total usage.shared usage.growth_bytes_per_day \
        usage.full_at usage.measured_at unclaimed_since snapshots.count snapshots.newest_at jobs";
    HostVolumeReport, "host-volumes": "namespace name id kind node_name path health capacity_bytes \
        usage.bytes_used usage.bytes_total usage.shared usage.growth_bytes_per_day usage.full_at \
        usage.measured_at jobs";
    JobReport, "jobs": "namespace id type status health running wanted plugins volumes host_volumes";
    AllocationReport, "allocations": "namespace id job node_name phase health since volumes host_volumes";
    NodeReport, "nodes": "id name datacenter status eligible health probe.reporting volumes host_volumes";
    Finding, "findings": "id code severity subject.kind subject.namespace subject.name since summary caused_by \
        muted.until";
    Incident, "incidents": "id code severity subject.kind subject.namespace subject.name since ended_at impact";
    Run, "audit": "id action target.kind target.namespace target.name state actor started_at finished_at reason \
        outcome.text";
    Entry, "timeline": "at kind health text cause.text";
    Departed, "former-volumes": "namespace id volume_name plugin external_id capacity_bytes left_at disk \
        restorable";
    Doubt, "writers-in-doubt": "volume.namespace volume.id plugin external_id job allocation node since";
    UnregisteredDisk, "unregistered-disks": "plugin external_id capacity_bytes attached_to may_be_in_use \
        was.namespace was.id listed_at";
    NamespaceSummary, "namespaces": "namespace volumes host_volumes provisioned_bytes used_bytes \
        shared_used_bytes growth_bytes_per_day idle idle_bytes filling filling_host_volumes \
        without_recent_snapshot jobs_open_to_second_writer jobs_open_to_leaving_data unknown.provisioned \
        unknown.used unknown.growth unknown.idle unknown.filling unknown.snapshot";
}

pub fn response<'a, T: CsvRow + 'a>(rows: impl IntoIterator<Item = &'a T>) -> Response {
    let mut file = T::COLUMNS.replace(' ', ",") + "\r\n";
    for row in rows {
        file += &line(&json::text(row), T::COLUMNS);
    }
    let disposition = format!("attachment; filename=csiwatch-{}.csv", T::FILE_NAME);
    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8".into()),
        (header::CONTENT_DISPOSITION, disposition),
    ];
    (headers, file).into_response()
}

fn line(row: &str, columns: &str) -> String {
    let row: Value = serde_json::from_str(row).expect("it was just written as JSON");
    let cells: Vec<_> = columns
        .split(' ')
        .map(|column| cell(column.split('.').fold(&row, |value, field| &value[field])))
        .collect();
    cells.join(",") + "\r\n"
}

/// What is not known is an empty cell.
fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        Value::Array(items) => text_cell(&Vec::from_iter(items.iter().map(name_of)).join(", ")),
        Value::String(_) | Value::Object(_) => text_cell(name_of(value)),
    }
}

fn name_of(value: &Value) -> &str {
    value
        .as_str()
        .or(value["name"].as_str())
        .unwrap_or_default()
}

/// Quotes alone do not keep a spreadsheet from reading a cell as a formula. An apostrophe does.
fn text_cell(text: &str) -> String {
    let mark = if is_more_than_text(text) { "'" } else { "" };
    // Where lists are separated by semicolons, a spreadsheet starts a new cell after each.
    let mut guarded = String::new();
    for part in text.split_inclusive([';', '\n', '\r']) {
        let start = part.trim_start_matches([' ', '\t', '"']);
        if !guarded.is_empty() && start.starts_with(['=', '+', '-', '@']) {
            guarded.push('\'');
        }
        guarded.push_str(part);
    }
    format!("\"{mark}{}\"", guarded.replace('"', "\"\""))
}

/// Whether a spreadsheet could take the text for a formula, a number, a date or a truth value.
fn is_more_than_text(text: &str) -> bool {
    const FORMULA_STARTS: [char; 9] = ['=', '+', '-', '@', '＝', '＋', '－', '＠', '\''];
    const LETTERS_OF_NUMBERS: [&str; 16] = [
        "", "e", "am", "pm", "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct",
        "nov", "dec",
    ];
    let letters = text
        .replace(|c: char| !c.is_alphabetic(), "")
        .to_lowercase();
    let has_digit = text.contains(|c: char| c.is_ascii_digit());
    text.starts_with(|c: char| c.is_whitespace() || c.is_control() || FORMULA_STARTS.contains(&c))
        || has_digit && LETTERS_OF_NUMBERS.contains(&&*letters)
        || ["true", "false"].contains(&&*text.to_lowercase())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_name_stays_text_and_a_figure_stays_a_number() {
        for (value, expected) in [
            (json!("pg-data-1"), r#""pg-data-1""#),
            (json!("a,\"b\"\nc"), "\"a,\"\"b\"\"\nc\""),
            (json!("=1+A1"), r#""'=1+A1""#),
            (json!("@SUM(A1)"), r#""'@SUM(A1)""#),
            (json!("\t=A1"), "\"'\t=A1\""),
            (json!("x;=1+1;"), r#""x;'=1+1;""#),
            (json!("007"), r#""'007""#),
            (json!("1e5"), r#""'1e5""#),
            (json!("Mar-1"), r#""'Mar-1""#),
            (json!("TRUE"), r#""'TRUE""#),
            (json!("2026-01-02T03:04:05Z"), r#""2026-01-02T03:04:05Z""#),
            (json!([{"name": "-a"}, "b"]), r#""'-a, b""#),
            (json!(-5), "-5"),
            (json!(null), ""),
        ] {
            assert_eq!(cell(&value), expected);
        }
        assert_eq!(line(r#"{"a": {"b": 1}, "c": null}"#, "a.b c.d"), "1,\r\n");
    }
}
