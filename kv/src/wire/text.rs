//! Text as editors and shells save it.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

/// Reads `source` as UTF-8 without a byte-order mark, converting UTF-16 that has one.
///
/// Other bytes pass unchanged, so that whoever parses them can say where they are wrong.
pub fn text_reader(source: impl Read) -> impl BufRead {
    BufReader::new(
        DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source),
    )
}

/// Reads PEM as [`text_reader`] does, and trims each line: a PEM parser passes over a block whose
/// first line is indented, as pasting often leaves it.
pub fn read_pem(source: impl Read) -> io::Result<Vec<u8>> {
    let mut pem = Vec::new();
    for line in text_reader(source).split(b'\n') {
        pem.extend_from_slice(line?.trim_ascii());
        pem.push(b'\n');
    }
    Ok(pem)
}
