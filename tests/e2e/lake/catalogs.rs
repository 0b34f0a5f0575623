//! Logins to a REST catalog, a SQLite catalog with a warehouse on S3, and settings that are refused.

use serde_json::json;
use testkit::{Sandbox, delete, insert, services, table};

use super::{Lake, Site};
use crate::broker::unique;
use crate::readers::{PYTHON, lines};

#[test]
fn an_oauth2_client_gets_new_tokens_and_no_secret_is_shown() {
    if !testkit::has_conda() {
        return;
    }
    let (mut site, t) = (Site::rest("GROUPTRANSOPS 1", ""), table("APP.T(ID NUMBER(9) KEY)"));
    let mut trail = site.trail();
    // More requests than one token lasts for.
    (1..=8).for_each(|id| _ = trail.commit(&[insert(&t, &id.to_string())]));
    site.lake.properties = site.lake.properties.replace("catalogToken=test-secret", "commitInterval=0s");
    let logins = [
        ("", 1, "Check catalogToken"),
        ("catalogToken=wrong-secret", 1, "does not take the login"),
        (
            "catalogClientId=etl catalogClientSecret=wrong-secret",
            1,
            "gives no token to the client etl: 401 invalid_client",
        ),
        ("catalogClientId=etl catalogClientSecret=test-secret", 0, "created the table"),
    ];
    for (login, status, words) in logins {
        site.configure("GROUPTRANSOPS 1", login);
        let printed = site.deliver(status).says(&[words]).stderr + &site.home.read("dirrpt/REP.rpt");
        assert!(!printed.contains("-secret"), "{printed}");
    }
    let server = site.lake.server.as_ref().unwrap();
    let (url, token, namespace) = (&server["ICEBERG_URL"], &server["ICEBERG_TOKEN"], &site.lake.namespace);
    let sql = format!(
        "ATTACH '' AS lake (TYPE iceberg, ENDPOINT '{url}', TOKEN '{token}', ACCESS_DELEGATION_MODE 'none'); SELECT sum(id)::int FROM lake.{namespace}.t"
    );
    assert_eq!(
        lines(&PYTHON.ask(&json!({"action": "query", "sql": sql, "folder": "/", "s3": server})))[1],
        "36"
    );
}

#[test]
fn a_sqlite_catalog_keeps_its_tables_in_a_bucket() {
    if !testkit::has_conda() {
        return;
    }
    let (home, t) = (Sandbox::default(), table("APP.T(ID NUMBER(9) KEY)"));
    let mut lake = Lake::local(&home, "catalog").on_s3(services("start s3 shared"));
    lake.properties +=
        &format!(" warehouseLocation=s3://lake/{} catalogUri=jdbc:sqlite:catalog/catalog.db", unique("w"));
    let site = Site { home, lake }.added("", "");
    let mut trail = site.trail();
    trail.commit(&[insert(&t, "1"), insert(&t, "2")]);
    site.deliver(0);
    trail.commit(&[delete(&t, "1")]);
    assert_eq!(site.delivered(), ["id", "2"]);
    assert_eq!(site.home.list("catalog"), ["catalog.db"]);
}

#[test]
fn wrong_settings_are_refused_with_their_key() {
    let site = Site::local("", "");
    site.trail().commit(&[insert(&table("APP.T(ID NUMBER(9) KEY)"), "1")]);
    for (properties, words) in [
        ("warehouseLocation=", "it must be set"),
        ("warehouseLocation=s3://bucket/lake", "needs a catalog"),
        ("warehouseLocation=hdfs://name/lake", "a folder on this host, or s3://"),
        ("catalogUri=thrift://hive:9083", "REST catalog, or sqlite:FILE"),
        ("catalogUri=https://user:word@catalog", "no login in it"),
        ("catalogType=glue", "a REST one"),
        ("fileFormat=orc", "one of parquet"),
        ("partitionBy.APP.T=bucket(16,ID)", "neither a column nor year, month, day or hour"),
        ("partitionBy.APP.T=day(ID)", "the type int, which has no day"),
        ("partitionBy.APP.T=REGION", "no such column"),
        ("targetFileSize=1", "between 64k and 64g"),
        ("accessKeyId=unused", "no such property"),
    ] {
        site.configure("", properties);
        site.deliver(2).says(&[words]);
    }
}
