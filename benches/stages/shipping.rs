//! Shipping a trail over loopback with TLS, beside a plain copy.

use std::io::Write;
use std::net::{TcpListener, TcpStream};

use testkit::{Running, wait_for};

use crate::home::{Home, output_of};
use crate::inputs::SYNC_BYTES;
use crate::measure::{self, Sample, Usage, in_turn};
use crate::results::{Comparison, Target};
use crate::trails::{PlainFile, checksum_of, read_all, read_files};
use crate::{Bench, Result};

pub fn ship(bench: &Bench) -> Result<Vec<Comparison>> {
    let home = &bench.home;
    output_of(&mut home.command("trail credentials"))?;
    let expected = checksum_of(&home.files("dirdat")?)?;
    let checked = |sample, folder| match checksum_of(&home.files(folder)?)? {
        found if found == expected => Ok(sample),
        _ => Err(format!("the copy in {folder} differs from the trail").into()),
    };
    let samples = in_turn(
        bench.runs,
        |_| checked(ship_once(home)?, "received"),
        |_| checked(copy_plainly(home)?, "plain"),
    )?;
    let names = ["shipping on loopback, TLS on", "a plain TCP copy with the same syncs"];
    Ok(vec![Comparison::new("s", Target::AtMost(1.5), names, samples)])
}

fn ship_once(home: &Home) -> Result<Sample> {
    home.empty("received")?;
    let receiver = Running::start(home.command("trail receive --listen 127.0.0.1:0 --dir received"));
    let port: String = wait_for("the receiver", || {
        let announced = receiver.stdout();
        let (_, rest) = announced.strip_suffix('\n')?.split_once("127.0.0.1:")?;
        Some(rest.chars().take_while(char::is_ascii_digit).collect())
    });
    let sender = home.command(&format!("trail ship dirdat/or --to 127.0.0.1:{port} --until-end"));
    Ok(measure::program(home, &sender)?.with(Usage::of(receiver.id())?))
}

fn copy_plainly(home: &Home) -> Result<Sample> {
    let (files, mut out) = (home.files("dirdat")?, PlainFile::create(home)?);
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    measure::work(|| {
        let sender = std::thread::spawn(move || {
            let mut socket = TcpStream::connect(address)?;
            read_files(&files, |bytes| Ok(socket.write_all(bytes)?))
        });
        read_all(listener.accept()?.0, |bytes| out.write_and_sync_every(SYNC_BYTES, bytes))?;
        out.sync()?;
        sender.join().map_err(|_| "the sender has panicked")?
    })
}
