//! Text as editors and shells save it.

use std::io::{BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

/// Reads `source` as UTF-8 without a byte-order mark, converting UTF-16 that has one.
///
/// Other bytes pass unchanged, so that whoever parses them can say where they are wrong.
pub fn text_reader(source: impl Read) -> impl BufRead {
    BufReader::new(
        DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source),
    )
}
