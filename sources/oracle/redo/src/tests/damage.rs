//! Damaged logs.

use trail::Kind;

use super::*;

const BLOCK: usize = 512;

fn read(bytes: &[u8], collector: &mut Collector) -> Result<()> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    collector.read_log(&mut decoder(), file.path())
}

#[test]
fn any_flipped_byte_is_reported_with_its_block() {
    let Some(folder) = real_data() else { return };
    let mut log = std::fs::read(folder.join(LOGS[1])).unwrap();
    for at in (0..log.len()).filter(|at| at % BLOCK < 32 || at % 13 == 0) {
        log[at] ^= 1 << (at % 8);
        let error = read(&log, &mut Collector::default()).unwrap_err();
        assert!(error.message().contains(&format!("damaged at block {}:", at / BLOCK)), "byte {at}: {error}");
        assert_eq!(error.kind(), Kind::Damaged);
        log[at] ^= 1 << (at % 8);
    }
}

#[test]
fn a_cut_off_log_is_reported_with_its_block() {
    let Some(folder) = real_data() else { return };
    let log = std::fs::read(folder.join(LOGS[1])).unwrap();
    for len in (0..log.len()).step_by(64) {
        let error = read(&log[..len], &mut Collector::default()).unwrap_err();
        assert!(
            error.message().contains(&format!("cut off at block {}", len / BLOCK)),
            "{len} bytes: {error}"
        );
    }
    let reserved = [&log[..4 * BLOCK + 100], &[0; 6 * BLOCK - 100]].concat();
    assert!(
        read(&reserved, &mut Collector::default())
            .unwrap_err()
            .message()
            .ends_with("cut off at block 4 of 10")
    );
}

#[test]
fn what_precedes_the_damage_is_delivered_and_nothing_after_it() {
    let Some(folder) = real_data() else { return };
    let (mut log, mut collector) = (std::fs::read(folder.join(LOGS[0])).unwrap(), Collector::default());
    log.copy_within(579 * BLOCK..580 * BLOCK, 581 * BLOCK);
    let error = read(&log, &mut collector).unwrap_err();
    assert!(error.message().ends_with("block 581: it holds another block's number"), "{error}");
    assert_eq!(collector.committed.last().unwrap()["commit_scn"], 2_267_701);
}
