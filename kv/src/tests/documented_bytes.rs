//! The example in `docs/format.md` is what the store writes.

use crate::simulation::*;
use crate::{Options, Write};

#[test]
fn the_worked_example_has_every_byte_that_is_not_zero() {
    let mut trial = Trial::new(0, Options::default()).opened();
    trial.commit(&[put("name", "ada"), Write::delete(key("name"))]);
    trial.close();
    let written = &trial.disk.files()[FIRST_SEGMENT];
    let page = include_str!("../../../docs/format.md");
    let example = page.split_once("```hex\n").unwrap().1.split_once("```").unwrap().0;
    let mut documented = vec![0; 256 << 10];
    for line in example.lines().filter(|line| !line.is_empty()) {
        let mut columns = line.split("  ");
        let offset = usize::from_str_radix(columns.next().unwrap(), 16).unwrap();
        for (index, byte) in columns.next().unwrap().split(' ').enumerate() {
            documented[offset + index] = u8::from_str_radix(byte, 16).unwrap();
        }
    }
    assert!(*written == documented, "{:02x?}", &written[..128]);
}
