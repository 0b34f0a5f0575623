use std::os::unix::fs::PermissionsExt;

use tempfile::TempDir;

use super::*;

/// RFC 4231, test case 1.
const HASH_OF_HI_THERE: &str = "b0344c61d8db38535ca8afceaf0bf12b881dc200c9833da726e9376c2e32cff7";

fn people() -> Arc<TableDef> {
    table("APP.PEOPLE(ID VARCHAR2(9) KEY, CARD NUMBER, NOTE CLOB)")
}

fn masking(lines: &str) -> (Selection, TempDir) {
    let home = tempfile::tempdir().unwrap();
    let (keys, file) = (home.path().join("ENCKEYS"), home.path().join("t.prm"));
    std::fs::write(&file, format!("EXTTRAIL aa\n{lines}")).unwrap();
    std::fs::write(&keys, format!("mask 0x{}\nother 0x{}\n", "0b".repeat(20), "0c".repeat(20))).unwrap();
    std::fs::set_permissions(&keys, std::fs::Permissions::from_mode(0o600)).unwrap();
    (Params::load(home.path(), &file, Program::Extract).unwrap().extract.outputs.remove(0).selection, home)
}

#[test]
fn both_images_are_masked_and_the_hash_is_a_keyed_one() {
    let (selection, _home) = masking(
        "TABLE app.people, COLMAP (USEDEFAULTS, id = @HASH (id), card = @MASK (card), note = @REDACT ());",
    );
    let changes = [update(&people(), "Hi There|4111111111111111", "Hi There|NULL|secret")];
    let hash = HASH_OF_HI_THERE;
    assert_eq!(
        map(&selection, &changes),
        [format!("update APP.PEOPLE {hash}|************1111|<absent> > {hash}|NULL|[REDACTED]")]
    );
    assert_eq!(
        target(&selection, &people()),
        table("APP.PEOPLE(ID VARCHAR2(64) KEY, CARD VARCHAR2(4000), NOTE CLOB)")
    );
    assert!(
        selection.has_masks()
            && selection.protects(&people().name)
            && !selection.protects(&table("APP.X(A DATE)").name)
    );
}

#[test]
fn equal_values_hash_alike_under_one_key_whatever_their_type() {
    let (selection, _home) =
        masking("TABLE app.people, COLMAP (id = @HASH (id), a = @HASH (card), b = @HASH (card, 'Other'));");
    let line = map(&selection, &[insert(&people(), "42|42.0")]).remove(0);
    let hashes: Vec<_> = line.rsplit(' ').next().unwrap().split('|').collect();
    assert!(hashes[0] == hashes[1] && hashes[1] != hashes[2], "{line}");
}

#[test]
fn a_key_column_takes_only_the_hash() {
    for clauses in [
        "COLMAP (USEDEFAULTS, id = @MASK (id))",
        "COLMAP (USEDEFAULTS, x = @REDACT (id))",
        "KEYCOLS (card), COLMAP (card = @MASK ())",
    ] {
        let error = failure(&extract(&format!("TABLE app.people, {clauses};")), insert(&people(), "1|2|3"));
        assert!(error.contains("rows would collide") && error.contains("@HASH"), "{error}");
    }
}

#[test]
fn the_clear_value_has_no_other_way_out() {
    let row = || insert(&people(), "1|4111111111111111|a");
    let renamed = extract("TABLE app.*;\nTABLE app.people, COLMAP (USEDEFAULTS, tail = @MASK (card, 2));");
    assert_eq!(map(&renamed, &[row()]), ["insert APP.PEOPLE 1|a|**************11"]);

    for leak in [
        "COLMAP (a = @MASK (card), b = card + 0)",
        "COLMAP (card = @IF (id = 1, @MASK (card), card))",
        "TOKENS (t = @BEFORE (card)), COLMAP (card = @REDACT ())",
    ] {
        let refusal = refusal(Program::Extract, &format!("EXTTRAIL aa\nTABLE app.people, {leak};"));
        assert!(refusal.contains("CARD is masked, but"), "{refusal}");
    }
    let masked = "app.people, TARGET safe.people, COLMAP (USEDEFAULTS, card = @REDACT ());";
    assert!(
        failure(&extract(&format!("TABLE app.*;\nTABLE {masked}")), row())
            .contains("t.prm:2 passes it on in the clear")
    );
    assert_eq!(map(&replicat(&format!("MAP app.*;\nMAP {masked}")), &[row()]).len(), 2);

    let misspelt = extract("TABLE app.t, COLMAP (USEDEFAULTS, snn = @REDACT ());");
    assert!(failure(&misspelt, delete(&table("APP.T(SSN unknown)"), "1")).contains("did you mean SSN?"));
}

#[test]
fn a_missing_key_stops_the_start() {
    let home = tempfile::tempdir().unwrap();
    let file = home.path().join("t.prm");
    std::fs::write(&file, "EXTTRAIL aa\nTABLE a.b, COLMAP (c = @HASH (c));").unwrap();
    let error = Params::load(home.path(), &file, Program::Extract).err().unwrap().to_string();
    assert!(error.contains("t.prm:2") && error.contains("trail keygen mask"), "{error}");
}
