//! TLS, SASL and ACLs.

use std::process::Command;

use testkit::Running;

use super::Site;
use crate::delivery::inserts;

const PASSWORD: &str = "test-secret";

fn keytool(site: &Site, arguments: &str) {
    let mut command = Command::new("keytool");
    command
        .args(["-J-XX:TieredStopAtLevel=1", "-noprompt"])
        .args(arguments.split(' '))
        .current_dir(site.path(""));
    Running::start(command).wait().expect(0);
}

fn sasl(site: &Site, mechanism: &str, user: &str, password: &str) -> String {
    let settings = &site.broker.settings;
    format!(
        "bootstrap.servers={}\nsecurity.protocol=SASL_SSL\nsasl.mechanism={mechanism}\n\
         sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \\\n  \
         username=\"{user}\" password=\"{password}\";\nssl.truststore.location={}/ca.pem\n",
        settings["KAFKA_SASL_SSL"], settings["KAFKA_TLS_DIR"]
    )
}

#[track_caller]
fn assert_keeps_secret(site: &Site, said: &str, secret: &str) {
    let reports = site.list("dirrpt").into_iter().map(|name| site.read(&format!("dirrpt/{name}")));
    assert!(reports.chain([site.read("ggserr.log"), said.to_owned()]).all(|text| !text.contains(secret)));
}

#[test]
fn tls_with_scram_and_plain() {
    let (site, mut trail) = Site::new("");
    for (id, mechanism) in (1..).zip(["SCRAM-SHA-256", "SCRAM-SHA-512", "PLAIN"]) {
        site.producer(&sasl(&site, mechanism, "alice", PASSWORD));
        trail.commit(&inserts(id..=id));
        assert_keeps_secret(&site, &site.deliver().expect(0).stderr, PASSWORD);
    }
    let suites = "ssl.cipher.suites=TLS_AES_256_GCM_SHA384, TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256";
    site.producer(&format!("{}{suites}", sasl(&site, "PLAIN", "alice", PASSWORD)));
    trail.commit(&inserts(4..=4));
    site.deliver().expect(0);
    assert_eq!(site.ids(), [1, 2, 3, 4]);

    site.producer(&sasl(&site, "SCRAM-SHA-512", "alice", "wrong-word"));
    let said = site.deliver().expect(1).says(&["uthentication", "dirprm/p.props"]).stderr;
    assert_keeps_secret(&site, &said, "wrong-word");
    site.producer(&sasl(&site, "PLAIN", "alice", PASSWORD).replace("ca.pem", "client.pem"));
    site.deliver().expect(1).says(&["certificate verify failed"]);
}

#[test]
fn a_user_who_may_not_use_transactions_is_told_the_acls_and_the_way_round() {
    let (site, mut trail) = Site::new("");
    trail.commit(&inserts(1..=1));
    site.producer(&sasl(&site, "PLAIN", "guest", PASSWORD));
    site.deliver().expect(1).says(&["TransactionalId redotrail-", "gg.handler.k.delivery=at-least-once"]);
    site.set("delivery=at-least-once");
    site.deliver().expect(1).says(&["Grant"]);
}

#[test]
fn a_client_certificate_comes_from_every_kind_of_store() {
    let (site, mut trail) = Site::new("delivery=at-least-once");
    let tls = &site.broker.settings["KAFKA_TLS_DIR"];
    for kind in ["JKS", "PKCS12"] {
        keytool(
            &site,
            &format!(
                "-importcert -file {tls}/ca.pem -keystore trust.{kind} -storetype {kind} -storepass trusting"
            ),
        );
    }
    let source = format!("-srckeystore {tls}/client.p12 -srcstorepass {PASSWORD} -srcalias client");
    let keys = "-destkeystore keys.jks -deststoretype JKS -deststorepass storing -destkeypass opening";
    keytool(&site, &format!("-importkeystore {source} {keys}"));
    let pem = |name: &str| std::fs::read_to_string(format!("{tls}/{name}")).unwrap();
    site.write("keys.pem", pem("client.key") + &pem("client.pem"));
    let inline = |name: &str| pem(name).trim().replace('\n', " \\\n  ");
    let jks_keys = "ssl.keystore.location=keys.jks\nssl.keystore.password=storing\nssl.key.password=opening";
    let stores = [
        format!("ssl.truststore.location=trust.JKS\nssl.truststore.password=trusting\n{jks_keys}"),
        format!("ssl.truststore.location=trust.JKS\nssl.keystore.location={tls}/client.p12\nssl.keystore.password={PASSWORD}"),
        "ssl.truststore.location=trust.PKCS12\nssl.truststore.password=trusting\nssl.keystore.location=keys.pem".to_owned(),
        format!(
            "ssl.truststore.certificates={}\nssl.keystore.key={}\nssl.keystore.certificate.chain={}",
            inline("ca.pem"),
            inline("client.key"),
            inline("client.pem")
        ),
    ];
    let connect = |stores: &str| {
        site.producer(&format!(
            "bootstrap.servers={}\nsecurity.protocol=SSL\n{stores}",
            site.broker.settings["KAFKA_SSL"]
        ));
        site.deliver()
    };
    for (id, stores) in (1..).zip(&stores) {
        trail.commit(&inserts(id..=id));
        assert_keeps_secret(&site, &connect(stores).expect(0).stderr, "PRIVATE KEY");
    }
    assert_eq!(site.ids(), [1, 2, 3, 4]);

    connect(&stores[0].replace("opening", "mistaken"))
        .expect(2)
        .says(&["ssl.keystore.location=keys.jks", "password"]);
    let whole = std::fs::read(site.path("trust.JKS")).unwrap();
    site.write("trust.JKS", &whole[..whole.len() / 2]);
    connect(&stores[0]).expect(2).says(&["ssl.truststore.location=trust.JKS"]);
}
