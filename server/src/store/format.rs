pub const DATABASE: &str = "csiwatch.db";

/// Entry N takes the format from N to N + 1. Never edit one that was released.
pub const MIGRATIONS: &[&str] = &[
    include_str!("format-1.sql"),
    include_str!("format-2.sql"),
    include_str!("format-3.sql"),
];
