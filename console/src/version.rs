//! What `--version` says: the release, its optional parts and its formats.

use trail::Stored;

pub const RELEASE: &str = env!("CARGO_PKG_VERSION");

const FEATURES: [(&str, bool); 10] = [
    ("hbase", cfg!(feature = "hbase")),
    ("hdfs", cfg!(feature = "hdfs")),
    ("iceberg", cfg!(feature = "iceberg")),
    ("kafka", cfg!(feature = "kafka")),
    ("kerberos", cfg!(feature = "kerberos")),
    ("mongodb", cfg!(feature = "mongodb")),
    ("oracle", cfg!(feature = "oracle")),
    ("parquet", cfg!(feature = "parquet")),
    ("postgres", cfg!(feature = "postgres")),
    ("s3", cfg!(feature = "s3")),
];

pub fn has_feature(name: &str) -> bool {
    FEATURES.contains(&(name, true))
}

/// Follows the program's name.
pub fn in_full() -> String {
    let features: Vec<_> = FEATURES.iter().filter(|(_, is_on)| *is_on).map(|(name, _)| *name).collect();
    let features = if features.is_empty() { "none".to_owned() } else { features.join(", ") };
    let formats = [
        &[("trail", trail::FORMAT_VERSION), ("shipping protocol", ship::PROTOCOL_VERSION)],
        extract::FORMATS,
        oracle_source::FORMATS,
        &[
            ("replicat checkpoint", replicat::Checkpoint::VERSION),
            ("progress record", handlers::StoredPosition::VERSION),
            ("database tables", handlers::database::FORMAT_VERSION),
        ],
    ];
    let formats: String =
        formats.concat().iter().map(|(name, version)| format!("\n  {name:21}{version}")).collect();
    format!("{RELEASE} (Redotrail)\nFeatures: {features}\nFormat versions:{formats}")
}
