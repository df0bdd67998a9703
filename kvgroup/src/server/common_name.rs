//! Reading the common name of a certificate that TLS has verified.
//!
//! A subject is a list of sets of attributes, in DER. Each attribute is an identifier and a value.

use std::iter;

use rustls::pki_types::CertificateDer;
use webpki::EndEntityCert;

/// The identifier 2.5.4.3.
const COMMON_NAME: &[u8] = &[0x55, 0x04, 0x03];

/// `None` unless the subject has exactly one common name.
pub(super) fn common_name(certificate: &CertificateDer) -> Option<Vec<u8>> {
    let certificate = EndEntityCert::try_from(certificate).ok()?;
    let mut names = values(certificate.subject()).flat_map(values).filter_map(|attribute| {
        let mut parts = values(attribute);
        parts.next().filter(|identifier| *identifier == COMMON_NAME).and(parts.next())
    });
    names.next().filter(|_| names.next().is_none()).map(<[u8]>::to_vec)
}

/// The contents of each of the DER values that follow one another in `der`.
fn values(mut der: &[u8]) -> impl Iterator<Item = &[u8]> {
    iter::from_fn(move || {
        let (length, mut rest) = match der {
            [_tag, length @ ..=0x7F, rest @ ..] | [_tag, 0x81, length, rest @ ..] => {
                (usize::from(*length), rest)
            }
            [_tag, 0x82, high, low, rest @ ..] => (u16::from_be_bytes([*high, *low]).into(), rest),
            _ => return None,
        };
        let contents = rest.split_off(..length)?;
        der = rest;
        Some(contents)
    })
}
